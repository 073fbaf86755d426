"""The arguments that a model is called with."""

import copy
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_unflatten

from .._arrays import codes_of
from .._errors import Error
from .._sources import Tensors, is_path, load_inputs


class DeepcopyWith(TorchFunctionMode):
    """Makes `copy.deepcopy` call `copy_of` for the tensors inside an object."""

    def __init__(self, copy_of: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._copy_of = copy_of

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._copy_of(args[0]) if function is Tensor.__deepcopy__ else function(*args, **kwargs or {})


def as_torch(value: Any) -> Any:
    # A NumPy scalar, as in `scale=1 / np.sqrt(64)`, becomes a Python number, since PyTorch may refuse a tensor there.
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind == "c":
        return torch.from_numpy(value.copy())
    codes, format = codes_of(value)
    if not isinstance(dtype := getattr(torch, format, None), torch.dtype):
        raise TypeError(f"inputs: PyTorch has no {format}.")
    return torch.from_numpy(codes.view(f"i{codes.itemsize}").copy()).view(dtype)


def _parameter_names(model: Callable[..., Any]) -> list[str]:
    """Returns the names of the leading parameters that can be given by position."""
    try:
        parameters = inspect.signature(model.forward if isinstance(model, nn.Module) else model).parameters.values()
    except ValueError:  # PyTorch's native functions have no signature.
        return []
    return [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]


def own_copy(argument: Any) -> Any:
    """Copies an object that a call may change, such as a key-value cache.

    Its tensors are shared, and restored later.
    """
    if callable(argument) or not hasattr(argument, "__dict__"):
        return argument
    with DeepcopyWith(lambda tensor: tensor):
        return copy.deepcopy(argument)


class Call:
    """The arguments of a call. Its tensors become the graph's inputs, but those inside other objects are constants."""

    def __init__(
        self,
        model: Callable[..., Any],
        arguments: tuple[Any, ...],
        keywords: Mapping[str, Any],
        convert: Callable[[Any], Any] = lambda leaf: leaf,
    ) -> None:
        parameters = _parameter_names(model)
        names = [*parameters, *(f"input_{index}" for index in range(len(parameters), len(arguments)))]
        by_name = dict(zip(names, arguments, strict=False)) | dict(keywords)
        self._positional = len(arguments)
        leaves, self._structure = tree_flatten_with_path(by_name, lambda x: not isinstance(x, dict | list | tuple))
        self._leaves = [convert(leaf) for _, leaf in leaves]
        self.tensors: dict[str, Tensor] = {
            path[0].key + keystr(path[1:]): leaf
            for (path, _), leaf in zip(leaves, self._leaves, strict=True)
            if isinstance(leaf, Tensor)
        }

    @classmethod
    def of(cls, model: Callable[..., Any], inputs: Tensors) -> "Call":
        """Builds a call from `inputs` in any form that `check` takes."""
        if inputs is None:
            raise Error("a PyTorch model needs the inputs that the port had, as in inputs=(x, mask).")
        if is_path(inputs):
            parameters = _parameter_names(model)
            inputs = load_inputs(inputs, parameters)
            if len(inputs) == 1 and next(iter(inputs)) not in parameters:
                inputs = tuple(inputs.values())
        if isinstance(inputs, Mapping):
            return cls(model, (), inputs, as_torch)
        return cls(model, tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,), {}, as_torch)

    def with_tensors(
        self, tensors: Mapping[str, Tensor], other: Callable[[Any], Any] = lambda leaf: leaf
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Returns the arguments and keywords with `tensors` substituted, and with `other` applied to all else."""
        given = iter(tensors.values())
        leaves = [next(given) if isinstance(leaf, Tensor) else other(leaf) for leaf in self._leaves]
        items = list(tree_unflatten(leaves, self._structure).items())
        return tuple(value for _, value in items[: self._positional]), dict(items[self._positional :])
