"""Stands in for Triton's driver and for a GPU inside `on_cpu`."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import CompiledKernel
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources, PTXASError

from .. import _core
from .._empty import filled_constructors
from .._errors import Error
from . import _storages
from ._launch import Interpreter

_MOST_THREADS = 1024
# Triton keeps compiled kernels by the number of their device, and no real one has a number this high.
_FIRST_DEVICE = 1000


class _Driver:
    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter
        self.utils = self

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self.interpreter.gpu.capability, 32)

    def get_current_device(self) -> int:
        return _FIRST_DEVICE + self.interpreter.gpu.capability

    def get_current_stream(self, device: Any = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        return torch.device("cpu")

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        return divmod(self.interpreter.gpu.capability, 10)

    def get_device_properties(self, device: Any = None) -> dict[str, int]:
        gpu = self.interpreter.gpu
        return {
            "max_shared_mem": gpu.block_shared_bytes,
            "max_num_regs": 65536,
            "multiprocessor_count": gpu.multiprocessors,
            "warpSize": 32,
        }

    def describe_to_torch(self, device: Any = None) -> SimpleNamespace:
        gpu = self.interpreter.gpu
        major, minor = self.get_device_capability()
        return SimpleNamespace(
            name=gpu.device_name,
            major=major,
            minor=minor,
            multi_processor_count=gpu.multiprocessors,
            max_threads_per_multi_processor=gpu.multiprocessor_threads,
            regs_per_multiprocessor=65536,
            shared_memory_per_block=48 << 10,
            shared_memory_per_block_optin=gpu.block_shared_bytes,
            shared_memory_per_multiprocessor=gpu.multiprocessor_shared_bytes,
            total_memory=16 << 30,
            warp_size=32,
        )

    def get_device_interface(self) -> Any:
        raise Error("the interpreter cannot time a kernel, so Triton's benchmarks do not run under on_cpu.")


def _launch(kernel: Any, x: int, y: int, z: int, *rest: Any) -> None:
    driver = triton.runtime.driver.active
    if not isinstance(driver, _Driver):
        raise Error(f"{kernel.name} was compiled under on_cpu, and runs only there.")
    # The first six are the stream, the function, two kinds of metadata and two hooks.
    driver.interpreter.launch(kernel, (x, y, z), rest[6:])


def _load(kernel: Any) -> None:
    """Takes the place of loading the machine code. It leaves `kernel.module` unset, so nothing is ever unloaded."""
    if kernel._run is not None:
        return
    limit = triton.runtime.driver.active.get_device_properties()["max_shared_mem"]
    if kernel.metadata.shared > limit:
        raise OutOfResources(kernel.metadata.shared, limit, "shared memory")
    if kernel.metadata.num_warps * 32 > _MOST_THREADS:
        raise OutOfResources(kernel.metadata.num_warps * 32, _MOST_THREADS, "threads")
    kernel.n_regs, kernel.n_spills, kernel.n_max_threads = _core.assumed_registers, 0, _MOST_THREADS
    kernel._run = functools.partial(_launch, kernel)


def _run_one_config(tuner: Any, first: int, /, *args: Any, **kwargs: Any) -> Any:
    """Replaces autotuning by one configuration. The interpreter's timings must not reach caches that a GPU uses."""
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    configs = list(tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs)
    for step in range(len(configs)):
        config = tuner.best_config = configs[(first + step) % len(configs)]
        if config.pre_hook is not None:
            config.pre_hook({**tuner.nargs, **kwargs, **config.all_kwargs()})
        try:
            result = tuner.fn.run(*args, **kwargs, **config.all_kwargs())
        except (OutOfResources, CompileTimeAssertionFailure, PTXASError):
            if step == len(configs) - 1:
                raise
        else:
            tuner.nargs = None
            return result
    raise Error(f"no configuration of {tuner.base_fn.__name__} is left after pruning.")


@functools.cache
def _interpreter(unit: str, step_limit: int | None, waivers: tuple[str, ...]) -> Interpreter:
    return Interpreter(_core.Device(unit, step_limit, waivers))


@contextmanager
def on_cpu(
    unit: str = "hopper", *, config: int = 0, waive: str | Iterable[str] = (), step_limit: float | None = None
) -> Iterator[None]:
    """Within this context, `kernel[grid](...)` runs on CPU tensors, in every thread. A fault raises `KernelFault`.

    Args:
        unit: The GPU to compile for, whose limits and matrix arithmetic apply, such as "ampere", "ada" or "hopper".
        config: Which of an autotuner's configurations runs, counted round its list. If that one does not fit the GPU,
            the next one does.
        waive: Known faults to go on past, each as in "race@kernels.py:12".
        step_limit: How many instructions the warps of one block may execute. By default 10^8.
    """
    if triton.knobs.runtime.interpret:
        raise Error("TRITON_INTERPRET is set, so Triton would compile nothing. Unset it.")
    waivers = (waive,) if isinstance(waive, str) else tuple(waive)
    driver = _Driver(_interpreter(unit, None if step_limit is None else int(step_limit), waivers))
    stand_ins = [
        (triton.runtime.driver, "_active", driver),
        (CompiledKernel, "_init_handles", _load),
        (Autotuner, "run", lambda tuner, /, *args, **kwargs: _run_one_config(tuner, config, *args, **kwargs)),
        (torch.cuda, "get_device_capability", driver.get_device_capability),
        (torch.cuda, "get_device_name", lambda device=None: driver.interpreter.gpu.device_name),
        (torch.cuda, "get_device_properties", driver.describe_to_torch),
        (torch.Tensor, "data_ptr", _storages.exposing_data_ptr),
    ]
    with filled_constructors(_storages.poison), ExitStack() as stack:
        for owner, name, value in stand_ins:
            stack.enter_context(patch.object(owner, name, value))
        yield
