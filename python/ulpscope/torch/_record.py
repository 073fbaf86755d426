"""Captures what a model's modules return while it runs."""

import copy
import os
from functools import partial
from types import TracebackType
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from .._arrays import format_name
from .._commands import save
from .._errors import Error, reason_of, warn_of
from .._sources import Path, path_text
from ._call import Call, DeepcopyWith
from ._outputs import (
    NamedTensors,
    StageLog,
    model_outputs,
    unwrapped,
    watch_gradients,
    watch_modules,
    with_own_gradients,
)

_BASELINE_TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def _baseline_format(baseline: object) -> str:
    for name, dtype in _BASELINE_TYPES.items():
        if format_name(baseline) in (name, format_name(dtype)):
            return name
    raise Error(f"a baseline is one of {', '.join(_BASELINE_TYPES)}, not {baseline}.")


class _RecordingLog(StageLog):
    def __init__(self, model: nn.Module, gradients: bool = False) -> None:
        super().__init__()
        self._batch_shape: list[int] | None = None
        self._gradients = gradients
        self.hooks = watch_modules(model, self._take_results, gradients)
        self.hooks.append(model.register_forward_hook(self._leave_model))
        if gradients:
            self.hooks += watch_gradients(list(model.named_parameters()), self.take)
            self.hooks.append(model.register_forward_pre_hook(self._enter_model, with_kwargs=True))
        for module in model.modules():
            if isinstance(module, nn.TransformerEncoder):
                self.hooks.append(module.register_forward_pre_hook(self._enter_encoder, with_kwargs=True))
                self.hooks.append(module.register_forward_hook(self._leave_encoder, always_call=True))

    def _take_results(self, tensors: NamedTensors) -> None:
        self.take(tensors)
        if self._gradients:
            self.hooks += watch_gradients(tensors, self.take)

    def _enter_model(self, model: nn.Module, arguments: Any, keywords: Any) -> Any:
        call = Call(model, arguments, keywords)
        # A view gets only the gradient that comes through this call. Lists and dicts stay the caller's own.
        direct = [*arguments, *keywords.values()]
        views = {id(x): with_own_gradients(x) for x in direct if isinstance(x, Tensor)}
        self.hooks += watch_gradients([(name, views.get(id(x), x)) for name, x in call.tensors.items()], self.take)
        return tuple(views.get(id(x), x) for x in arguments), {key: views.get(id(x), x) for key, x in keywords.items()}

    def _leave_model(self, model: nn.Module, _arguments: Any, result: Any) -> Any:
        result = with_own_gradients(result) if self._gradients else result
        self._take_results(model_outputs(model, result))
        return result

    def _enter_encoder(self, _module: nn.Module, arguments: Any, keywords: Any) -> None:
        source = next(iter(arguments), keywords.get("src"))
        self._batch_shape = list(source.shape[:2]) if isinstance(source, Tensor) and not source.is_nested else None

    def _leave_encoder(self, _module: nn.Module, _arguments: Any, _result: Any) -> None:
        self._batch_shape = None

    def _padded(self, tensor: Tensor) -> Tensor:
        """Pads a nested tensor back to the shape of the encoder's input, which may exceed its longest row."""
        if not tensor.is_nested:
            return tensor
        dense = torch.nested.to_padded_tensor(tensor.detach(), 0)
        if self._batch_shape is None:
            return dense
        return torch.nested.to_padded_tensor(tensor.detach(), 0, [*self._batch_shape, *dense.shape[2:]])

    def take(self, tensors: NamedTensors) -> None:
        super().take([(name, self._padded(tensor)) for name, tensor in tensors])


class _Baseline:
    """A copy of the model in a lower precision."""

    def __init__(self, model: nn.Module, format: str) -> None:
        self._format, self._dtype = format, _BASELINE_TYPES[format]
        self._failure: Exception | None = None
        try:
            # PyTorch refuses to copy a tensor that was computed from parameters, as weight_norm's is.
            with DeepcopyWith(lambda tensor: tensor.detach().clone()):
                twin = copy.deepcopy(model)
            self._model = twin.to(self._dtype)
        except Exception as error:
            raise self._error("cannot be copied from the model", error) from error
        self.log = _RecordingLog(self._model)

    def _error(self, problem: str, cause: Exception) -> Error:
        return Error(
            f"the {self._format} baseline {problem} ({reason_of(cause)}). Leave out `baseline`, or record a run of "
            f"your own in {self._format} and give that to `diff` as its baseline."
        )

    def _lowered(self, value: Any) -> Any:
        # Arguments are copied, because a call may change them, as it does a cache of keys and values.
        if isinstance(value, Tensor):
            return value.detach().to(self._dtype if value.is_floating_point() else value.dtype, copy=True)
        with DeepcopyWith(self._lowered):
            return copy.deepcopy(value)

    def repeat_call(self, path: str, arguments: Any, keywords: Any) -> None:
        """Repeats a call in the caller's gradient mode, since that mode selects how PyTorch's kernels treat padding."""
        self._failure = None
        try:
            self._model.get_submodule(path)(*tree_map(self._lowered, arguments), **tree_map(self._lowered, keywords))
        except Exception as error:
            self._failure = error

    def require_success(self) -> None:
        """Raises if the baseline failed. Call this only after the model's own call has succeeded."""
        if self._failure is not None:
            raise self._error("fails where the model does not", self._failure) from self._failure


class Recording:
    """What `record` returns.

    Attributes:
        stages: The tensors so far, on the CPU and in the order of execution.
        baseline: The tensors of the run in a lower precision, or None.
    """

    __module__ = "ulpscope.torch"

    def __init__(self, model: nn.Module, path: Path | None, baseline: object, gradients: bool) -> None:
        if gradients and baseline is not None:
            raise Error("a baseline repeats the forward pass alone. Use `check` for gradients, which needs none.")
        format = None if baseline is None else _baseline_format(baseline)
        # The model is copied before any hook is added, since the copy would inherit the hooks.
        self._twin = None if format is None else _Baseline(model, format)
        log = _RecordingLog(model, gradients)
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
                self._hooks.append(module.register_forward_hook(self._succeed))

    def _enter(self, path: str, _module: nn.Module, arguments: Any, keywords: Any) -> None:
        self._depth += 1
        if self._depth == 1 and self._twin is not None:
            self._twin.repeat_call(path, arguments, keywords)

    def _leave(self, _module: nn.Module, _arguments: Any, _result: Any) -> None:
        self._depth -= 1
        if self._depth == 0 and not self._is_entered:
            self._write()

    def _succeed(self, _module: nn.Module, _arguments: Any, _result: Any) -> None:
        if self._depth == 0 and self._twin is not None:
            self._twin.require_success()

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


def record(
    model: nn.Module, path: Path | None = None, *, baseline: object = None, gradients: bool = False
) -> Recording:
    """Captures what each module returns, in the order of execution. Any model will do.

        with ulpscope.torch.record(model, "reference.safetensors", baseline="bf16"):
            model(x)

    A stage is named by its module's path. Further tensors of a tuple are "path[1]" and so on, and a second call is
    "path#2". A nested tensor is padded with zeros. The model's own result is "output", or has the keys of a dict.
    Outside a `with` block, recording goes on until `close`, and the file is written after each call of the model.

    Args:
        model: The module to record. Its results and its state are not affected.
        path: A .safetensors or .npz file. If the model raises, the stages up to there are still written.
        baseline: "f16" or "bf16". A copy of the model then repeats each call in that type, for `diff(baseline=...)`.
            Its file is beside the other, as in reference.bf16.safetensors.
        gradients: Whether a backward pass is recorded too: the gradient of each stage, parameter and input that has
            one, under its name and ".grad". `check` then judges the backward pass as well.
    """
    if not isinstance(model, nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise TypeError(f"record needs a torch.nn.Module that takes hooks, not {type(model).__name__}.")
    if any(isinstance(module, nn.Dropout) and module.training and module.p > 0 for module in model.modules()):
        warn_of(["the model has a dropout in training mode, which no port can match. Call model.eval() first."])
    return Recording(unwrapped(model), path, baseline, gradients)
