"""Calls a kernel, and checks its contract: the reference's shapes and types, and no other side effects."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from .._errors import KernelFault
from ..torch._outputs import GRADIENT
from . import parameters
from .layouts import have_same_bits, storage_of
from .sample import Sample, TensorsByName

# These CUDA errors mean that a kernel faulted. Any other error counts as a refusal of the inputs.
_DEVICE_FAULTS = ("illegal memory access", "illegal instruction", "misaligned address", "unspecified launch failure")
DEVICE_FAULT = "device_fault"


@contextmanager
def new_memory_poisoned() -> Iterator[None]:
    """Turns on deterministic mode, where PyTorch fills new tensors with NaN or the largest integer.

    This covers tensors that native extensions allocate too.
    """
    was = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    # The public function would import the compiler.
    torch._C._set_deterministic_algorithms(True, warn_only=was[1] or not was[0])
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(was[0], warn_only=was[1])


def _described(tensor: Any) -> str:
    if not isinstance(tensor, Tensor):
        return f"a {type(tensor).__name__}"
    return f"{str(tensor.dtype).removeprefix('torch.')} {list(tensor.shape)}"


def _require_same_form(results: dict[str, Any], expected: TensorsByName) -> None:
    for name, theirs in expected.items():
        if name not in results and name.endswith(GRADIENT) and not theirs.any():
            results[name] = torch.zeros_like(theirs)
        if name not in results:
            raise KernelFault(f'The kernel gives no "{name}", and the reference does.', "result_missing")
        ours = results[name]
        if _described(ours) != _described(theirs):
            kind = "wrong_shape" if isinstance(ours, Tensor) and ours.shape != theirs.shape else "wrong_type"
            raise KernelFault(f'"{name}" is {_described(ours)}, and the reference gives {_described(theirs)}.', kind)
    for name in [name for name in results if name not in expected]:
        if not name.endswith(GRADIENT) or results.pop(name).any():
            raise KernelFault(f'The kernel gives "{name}", and the reference does not.', "result_extra")


def _require_unchanged(sample: Sample, tensors: TensorsByName) -> None:
    for name, before in sample.tensors.items():
        after = tensors[name]
        if name in sample.changed:
            continue
        if name in sample.subject.partners:
            is_same = have_same_bits(before.to(after), after)
        else:
            is_same = have_same_bits(before, after) and have_same_bits(storage_of(before), storage_of(after))
        if not is_same:
            raise KernelFault(
                f'The kernel changes "{name}" or the memory around it, and the reference does not. If that is meant, '
                "pass overwrites=True.",
                "input_changed",
            )


class Caller:
    """Calls the kernel on the same tensor objects each time, refilled with the values of the given sample."""

    def __init__(self, sample: Sample, overwrites: bool) -> None:
        self._tensors = sample.copies() | dict(sample.subject.partners)
        self._overwrites = overwrites
        # The outputs of the previous call, each with a copy that shows whether the next call overwrites it.
        self._held: list[tuple[Tensor, Tensor]] = []

    def __call__(self, sample: Sample) -> dict[str, Tensor]:
        """Returns the results. A KernelFault means a fault, and any other exception means a refusal of the inputs."""
        subject = sample.subject
        for name in sample.tensors.keys() - subject.partners.keys():
            storage_of(self._tensors[name]).copy_(storage_of(sample.tensors[name]))
        outputs: list[Tensor] = []
        with parameters.loaded(subject.kernel, subject.partners, sample.tensors):
            try:
                results = sample.results(sample.call_kernel, self._tensors, outputs)
                results = {name: y.cpu() if isinstance(y, Tensor) else y for name, y in results.items()}
            except RuntimeError as error:
                if any(words in str(error) for words in _DEVICE_FAULTS):
                    raise KernelFault(str(error).partition("\n")[0], DEVICE_FAULT) from error
                raise
            _require_same_form(results, sample.expected)
            if not self._overwrites:
                _require_unchanged(sample, self._tensors)
        if not all(have_same_bits(*pair) for pair in self._held):
            raise KernelFault("The kernel overwrites the result of the call before it.", "result_overwritten")
        storages = {tensor.untyped_storage().data_ptr() for tensor in self._tensors.values()}
        self._held = [(y, y.detach().clone()) for y in outputs if y.untyped_storage().data_ptr() not in storages]
        return results
