"""The names of the tensors that a model and its modules return. `record` and a trace agree because both use these."""

import dataclasses
import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torch.utils.hooks import RemovableHandle

from .._sources import OUTPUT, leaves, output_leaves

NamedTensors = list[tuple[str, Tensor]]

# The name of a gradient is its tensor's name with this suffix.
GRADIENT = ".grad"


def unwrapped(model: Any) -> Any:
    """Returns the module inside a wrapper from torch.compile, whose paths would start with _orig_mod."""
    return getattr(model, "_orig_mod", model)


def title_of(model: object) -> str:
    return re.sub(r"\W", "", getattr(model, "__name__", type(unwrapped(model)).__name__))


def output_name(model: object) -> str:
    """Returns the name of the model's result. It avoids "output" if a module has that name, as in Llama."""
    is_taken = isinstance(model, nn.Module) and OUTPUT in dict(unwrapped(model).named_children())
    return f"model_{OUTPUT}" if is_taken else OUTPUT


def _opened(result: Any) -> Any:
    if dataclasses.is_dataclass(result) and not isinstance(result, Mapping):
        return {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
    return result


def model_results(model: object, result: Any) -> list[tuple[str, Any]]:
    """A dict's values are named by their keys, and others are "output", "output[1]" and so on."""
    return list(output_leaves(_opened(result), output_name(model)))


def model_outputs(model: object, result: Any) -> NamedTensors:
    return [pair for pair in model_results(model, result) if isinstance(pair[1], Tensor)]


def module_outputs(path: str, result: Any) -> NamedTensors:
    """Names a module's results. The first tensor is the main result, and is named by the module's path alone."""
    tensors = [pair for pair in leaves(_opened(result), path) if isinstance(pair[1], Tensor)]
    return [(name if index else path, tensor) for index, (name, tensor) in enumerate(tensors)]


def watch_modules(model: nn.Module, take: Callable[[NamedTensors], None], for_gradients: bool) -> list[RemovableHandle]:
    """Calls `take` whenever a module inside the model returns."""

    def hook(path: str, _module: nn.Module, arguments: Any, result: Any) -> Any:
        # If a module returns its input, its gradient would otherwise include that of every other use of the input.
        if for_gradients and any(result is argument for argument in arguments):
            result = with_own_gradients(result)
        take(module_outputs(path, result))
        return result

    modules = [(path, module) for path, module in model.named_modules() if path]
    # Compiled scripts take no hooks.
    return [
        module.register_forward_hook(partial(hook, path))
        for path, module in modules
        if not isinstance(module, torch.jit.ScriptModule)
    ]


def watch_gradients(tensors: NamedTensors, take: Callable[[NamedTensors], None]) -> list[RemovableHandle]:
    """Calls `take` whenever a backward pass has the gradient of one of these tensors."""

    def hook(name: str, gradient: Tensor | None) -> None:
        if gradient is not None:
            take([(name + GRADIENT, gradient)])

    return [tensor.register_hook(partial(hook, name)) for name, tensor in tensors if tensor.requires_grad]


def with_own_gradients(result: Any) -> Any:
    """Returns a model's result with views in place of its tensors.

    The gradient of such a view is the one that comes from outside, even if another output was computed from the tensor.
    """
    if dataclasses.is_dataclass(result) and not isinstance(result, Mapping | type):
        return dataclasses.replace(result, **with_own_gradients(_opened(result)))
    return tree_map_only(Tensor, lambda tensor: tensor.view_as(tensor) if tensor.requires_grad else tensor, result)


class StageLog:
    """Copies of what a model and its modules return, in the order of execution."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._calls: Counter[str] = Counter()

    def add(self, name: str, tensor: Tensor) -> str:
        """Stores a copy of the tensor, and returns its key. A repeated name gains "#2", "#3" and so on."""
        self._calls[name] += 1
        key = name if self._calls[name] == 1 else f"{name}#{self._calls[name]}"
        # The tensor is copied, since a later operator may work in place.
        self.tensors[key] = tensor.detach().to("cpu", copy=True)
        return key

    def take(self, tensors: NamedTensors) -> None:
        for name, tensor in tensors:
            self.add(name, tensor)
