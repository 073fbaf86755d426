"""Captures what a model's modules return while it runs."""

import copy
import os
from collections import Counter
from functools import partial
from types import TracebackType
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from .._arrays import format_name
from .._commands import save
from .._errors import Error, warn_of
from .._sources import Path, path_text
from ._outputs import NamedTensors, model_outputs, unwrapped, watch_modules

_BASELINE_TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def _baseline_format(baseline: object) -> str:
    for name, dtype in _BASELINE_TYPES.items():
        if format_name(baseline) in (name, format_name(dtype)):
            return name
    raise Error(f"a baseline is one of {', '.join(_BASELINE_TYPES)}, not {baseline}.")


class _Log:
    def __init__(self, model: nn.Module) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._calls: Counter[str] = Counter()
        self.hooks = watch_modules(model, self._take)
        self.hooks.append(model.register_forward_hook(lambda _, __, result: self._take(model_outputs(model, result))))

    def _take(self, tensors: NamedTensors) -> None:
        for name, tensor in tensors:
            self._calls[name] += 1
            key = name if self._calls[name] == 1 else f"{name}#{self._calls[name]}"
            # A copy, since a later operator may work in place.
            self.tensors[key] = tensor.detach().to("cpu", copy=True)


class _Baseline:
    """A copy of the model in a lower precision."""

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._model = copy.deepcopy(model).to(dtype)
        self.log = _Log(self._model)

    def _lowered(self, value: Any) -> Any:
        # Copies, because a call may change its arguments, such as a cache of keys and values.
        if not isinstance(value, Tensor):
            return copy.deepcopy(value)
        return value.detach().to(self._dtype if value.is_floating_point() else value.dtype, copy=True)

    def repeat_call(self, path: str, arguments: Any, keywords: Any) -> None:
        with torch.no_grad():
            self._model.get_submodule(path)(*tree_map(self._lowered, arguments), **tree_map(self._lowered, keywords))


class Recording:
    """What `record` returns.

    Attributes:
        stages: The tensors so far, on the CPU and in the order of execution.
        baseline: The same from the run in a lower precision, or None.
    """

    __module__ = "ulpscope.torch"

    def __init__(self, model: nn.Module, path: Path | None, baseline: object) -> None:
        format = None if baseline is None else _baseline_format(baseline)
        # Before any hook is added, which the copy would inherit.
        self._twin = None if format is None else _Baseline(model, _BASELINE_TYPES[format])
        log = _Log(model)
        self.stages: dict[str, Tensor] = log.tensors
        self.baseline: dict[str, Tensor] | None = None if self._twin is None else self._twin.log.tensors
        self._files: list[tuple[str, dict[str, Tensor]]] = []
        if path is not None:
            self._files.append((path_text(path), self.stages))
        if path is not None and self.baseline is not None:
            stem, extension = os.path.splitext(path_text(path))  # noqa: PTH122
            self._files.append((f"{stem}.{format}{extension}", self.baseline))

        self._depth = 0
        self._is_entered = False
        self._hooks = log.hooks
        for name, module in model.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                self._hooks.append(
                    module.register_forward_pre_hook(partial(self._enter, name), with_kwargs=True, prepend=True)
                )
                self._hooks.append(module.register_forward_hook(self._leave, always_call=True))

    def _enter(self, path: str, _module: nn.Module, arguments: Any, keywords: Any) -> None:
        self._depth += 1
        if self._depth == 1 and self._twin is not None:
            self._twin.repeat_call(path, arguments, keywords)

    def _leave(self, _module: nn.Module, _arguments: Any, _result: Any) -> None:
        self._depth -= 1
        if self._depth == 0 and not self._is_entered:
            self._write()

    def _write(self) -> None:
        for path, tensors in self._files:
            if tensors:
                save(path, tensors)

    def close(self) -> None:
        """Takes the hooks off the model, and writes the files. The end of a `with` block calls this."""
        if not self._hooks:
            return
        while self._hooks:
            self._hooks.pop().remove()
        self._twin = None
        self._write()

    def __enter__(self) -> Self:
        self._is_entered = True
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _error: BaseException | None, _traceback: TracebackType | None
    ) -> None:
        self.close()
        if kind is None and not self.stages:
            raise Error("nothing was recorded, and no file was written. Call the model inside the `with` block.")


def record(model: nn.Module, path: Path | None = None, *, baseline: object = None) -> Recording:
    """Captures what each module returns, in the order of execution. It needs no export, so any model will do.

        with ulpscope.torch.record(model, "reference.safetensors", baseline="bf16"):
            model(x)

    A stage is named by its module's path. Further tensors of a tuple are "path[1]" and so on, and a second call is
    "path#2". The model's own result is "output", or has the keys of a dict. Outside a `with` block, recording goes on
    until `close`, and the file is written after each call of the model.

    Args:
        model: Its results and its state are not affected.
        path: A .safetensors or .npz file. If the model raises, the stages up to there are still written.
        baseline: "f16" or "bf16". A copy of the model then repeats each call in that type, for `diff(baseline=...)`.
            Its file is beside the other, as in reference.bf16.safetensors.
    """
    if not isinstance(model, nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise TypeError(f"record needs a torch.nn.Module that takes hooks, not {type(model).__name__}.")
    if any(isinstance(module, nn.Dropout) and module.training and module.p > 0 for module in model.modules()):
        warn_of(["the model has a dropout in training mode, which no port can match. Call model.eval() first."])
    return Recording(unwrapped(model), path, baseline)
