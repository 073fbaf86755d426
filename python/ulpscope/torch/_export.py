"""From a PyTorch module or function to an ONNX file that says which module returned each value."""

import inspect
import logging
import pathlib
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import keystr, tree_flatten_with_path, tree_unflatten

from .. import _core
from .._arrays import codes_of
from .._commands import _load_inputs
from .._errors import Error, reason_of, warn_of
from .._sources import Path, Tensors, is_path, path_text
from ._faithful import INSTEAD, precision_of, require_faithful
from ._outputs import NamedTensors, model_outputs, unwrapped, watch_modules


def title_of(model: object) -> str:
    return re.sub(r"\W", "", getattr(model, "__name__", type(unwrapped(model)).__name__))


def _as_torch(value: Any) -> Any:
    # A constant, as in `scale=1 / np.sqrt(64)`, where PyTorch would refuse a tensor.
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        return value
    codes, format = codes_of(value)
    if not isinstance(dtype := getattr(torch, format, None), torch.dtype):
        raise TypeError(f"inputs: PyTorch has no {format}.")
    return torch.from_numpy(codes.view(f"i{codes.itemsize}").copy()).view(dtype)


def _parameter_names(model: Callable[..., Any]) -> list[str]:
    """Of the leading parameters that can be given by position."""
    try:
        parameters = inspect.signature(model.forward if isinstance(model, nn.Module) else model).parameters.values()
    except ValueError:  # PyTorch's native functions have no signature.
        return []
    return [parameter.name for parameter in parameters if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]


class _Call:
    """The arguments of a model. The tensors among them become the graph's inputs, and the rest constants."""

    def __init__(self, model: Callable[..., Any], inputs: Tensors) -> None:
        if inputs is None:
            raise Error("a PyTorch model needs the inputs that the port had, as in inputs=(x, mask).")
        parameters = _parameter_names(model)
        if is_path(inputs):
            inputs = _load_inputs(inputs, parameters)
            if len(inputs) == 1 and next(iter(inputs)) not in parameters:
                inputs = tuple(inputs.values())
        if isinstance(inputs, Mapping):
            by_name, self._positional = dict(inputs), 0
        else:
            arguments = inputs if isinstance(inputs, tuple | list) else (inputs,)
            names = [*parameters, *(f"input_{index}" for index in range(len(parameters), len(arguments)))]
            by_name, self._positional = dict(zip(names, arguments, strict=False)), len(arguments)
        leaves, self._structure = tree_flatten_with_path(by_name)
        self._leaves = [_as_torch(leaf) for _, leaf in leaves]
        self.tensors: dict[str, Tensor] = {
            path[0].key + keystr(path[1:]): leaf
            for (path, _), leaf in zip(leaves, self._leaves, strict=True)
            if isinstance(leaf, Tensor)
        }

    def apply(self, model: Callable[..., Any], tensors: tuple[Tensor, ...]) -> Any:
        given = iter(tensors)
        leaves = [next(given) if isinstance(leaf, Tensor) else leaf for leaf in self._leaves]
        items = list(tree_unflatten(leaves, self._structure).items())
        return model(*(value for _, value in items[: self._positional]), **dict(items[self._positional :]))


class _Harness(nn.Module):
    """Returns the model's outputs, and after them what each of its modules returned."""

    def __init__(self, model: Callable[..., Any], call: _Call, names: dict[str, list[str]]) -> None:
        super().__init__()
        self.model = model
        self.call = call
        # A closure, because the exporter undoes changes to a module's own attributes.
        self.report_names = names.update

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        stages: NamedTensors = []

        def take(results: NamedTensors) -> None:
            # A copy, since a later operator may work in place.
            stages.extend((name, tensor.clone()) for name, tensor in results)

        with ExitStack() as hooks:
            for hook in watch_modules(self.model, take) if isinstance(self.model, nn.Module) else []:
                hooks.enter_context(hook)
            outputs = model_outputs(self.model, self.call.apply(self.model, tensors))
        if not outputs:
            raise TypeError("it returns no tensor")
        self.report_names(outputs=[name for name, _ in outputs], stages=[name for name, _ in stages])
        return tuple(tensor for _, tensor in outputs + stages)


def _changes_in_training(module: nn.Module) -> bool:
    """Attention and recurrent layers keep the rate of their dropout in an attribute."""
    rates = [
        value
        for name, value in vars(module).items()
        if "drop" in (type(module).__name__ if name == "p" else name).lower()
    ]
    drops = any(isinstance(rate, float) and rate > 0 for rate in rates)
    return drops or getattr(module, "track_running_stats", False) or isinstance(module, nn.RReLU)


def _warn_of_training(model: object) -> None:
    for path, module in model.named_modules() if isinstance(model, nn.Module) else []:
        if module.training and _changes_in_training(module):
            subject = f'"{path}" ({title_of(module)})' if path else title_of(module)
            warn_of(
                [
                    f"{subject} is in training mode, but the reference is the model in eval mode, with no dropout and "
                    "with running statistics. Call model.eval() before you compute anything to compare with it."
                ]
            )
            return


@contextmanager
def _for_inference(model: object) -> Iterator[None]:
    training = [module for module in model.modules() if module.training] if isinstance(model, nn.Module) else []
    for module in training:
        module.training = False
    try:
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter logs and warns of its own deprecations, and of packages that the model does not use."""
    with ExitStack() as restore, warnings.catch_warnings(action="ignore"):
        for logger in map(logging.getLogger, ("torch.onnx", "torch.__trace", "onnxscript", "onnx_ir")):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


def _for_a_model(error: Error, path: str, title: str, graph: Any) -> Error:
    """The library's advice is for the owner of an ONNX file."""
    from . import _graph

    if refusal := re.search(r"not supported: (.*?)\. Export the model", str(error)):
        sources = ", ".join(_graph.sources_of(graph, re.findall(r"\w+", refusal[1])))
        return Error(
            f"{title} needs what is not supported: {refusal[1]}{f', for {sources}' if sources else ''}. Write that "
            f"step with other operators. {INSTEAD}"
        )
    if " at random, " in str(error):
        return Error(f"{title} draws random numbers, which no port can match. Pass them to it as an argument.")
    advice = "Pass training=False, or call eval() on the modules that it uses."
    return Error(str(error).replace(path, title).replace("Export the model in eval mode.", advice))


def export(model: Callable[..., Any], inputs: Tensors, path: Path) -> dict[str, Tensor]:
    """Writes a PyTorch module or function as an ONNX model whose stages have the names that `record` gives.

    `check` does this itself on each call. Do it once to check many dumps, or to use the command line.

    Args:
        model: A module is taken as in eval mode. A function is written in PyTorch's operators.
        inputs: An array or a tensor, a tuple of positional arguments, a dict of keyword arguments, or a file of them.
            The graph is for their shapes, and arguments that are not tensors become constants.
        path: An .onnx file. Weights of over 2 GB go into a second file beside it.

    Returns:
        The tensors among the inputs, under the graph's names for them.

    Raises:
        Error: If PyTorch cannot export the model, if ulpscope cannot evaluate the graph, or if the graph does not
            compute what the model does on these inputs. No file is then left. `record` and `diff` work on any model.
    """
    return _core.as_command([], lambda: write(model, inputs, path_text(path)))


def write(
    model: Callable[..., Any], inputs: Tensors, path: str, *, for_f64: bool = False, threads: int | None = None
) -> dict[str, Tensor]:
    """`for_f64` says that the graph will judge a port in f64, and so has to be right to as many digits."""
    from . import _graph, _translations

    model = unwrapped(model)
    title = title_of(model)
    call = _Call(model, inputs)
    _core.require_replaceable(path)
    _warn_of_training(model)
    names: dict[str, list[str]] = {}
    # Copies, so that one tensor given twice makes two inputs.
    examples = tuple(tensor.detach().clone() for tensor in call.tensors.values())
    with _for_inference(model), _quietly():
        try:
            harness = _Harness(model, call, names)
            harness.training = False
            captured = torch.export.export(harness, examples, strict=False)
            program = _translations.to_onnx(captured)
        except Exception as error:
            raise Error(
                f"PyTorch cannot export {title} ({reason_of(error)}). It must run on these inputs, with PyTorch's "
                f"operators alone. {INSTEAD}"
            ) from error
        _graph.finish(program.model, list(call.tensors), names["outputs"], names["stages"])
        program.save(path)
        try:
            precision = precision_of(captured, for_f64)
            require_faithful(path, title, model, call.apply, call.tensors, precision, threads)
        except Error as error:
            for file in path, f"{path}.data":
                pathlib.Path(file).unlink(missing_ok=True)
            raise _for_a_model(error, path, title, program.model) from error.__cause__
    return call.tensors
