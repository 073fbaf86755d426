"""Holds an export to the model that it came from. PyTorch's exporter drops some arguments without a word."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from .._commands import check
from .._errors import Error, reason_of
from .._report import Report
from ._outputs import Log, model_outputs, watch_modules

INSTEAD = (
    "Or give PyTorch's own results to `ulpscope.diff`, which needs no graph; `ulpscope.torch.record` collects those of "
    "a module."
)

# Coarsest first. Narrower types are part of what a model means, and the graph rounds to them too.
_PRECISIONS = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32"}


def precision_of(captured: Any, for_f64: bool) -> str:
    """The coarsest that the model computes in, which its constants are rounded to as well."""
    values = tree_leaves([node.meta.get("val") for node in captured.graph.nodes if node.op == "call_function"])
    types = {value.dtype for value in values if isinstance(value, Tensor)}
    return next((name for dtype, name in _PRECISIONS.items() if dtype in types), "f64" if for_f64 else "f32")


def _widened(value: Any) -> Any:
    if isinstance(value, torch.dtype) and value in _PRECISIONS:
        return torch.float64
    return value.double() if isinstance(value, Tensor) and value.dtype in _PRECISIONS else value


def _sort(x: Tensor, dim: int = -1, descending: bool = False, **_: Any) -> tuple[Tensor, ...]:
    return tuple(x.sort(dim=dim, descending=descending, stable=True))


def _topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, _sorted: bool = True) -> tuple[Tensor, ...]:
    return tuple(result.narrow(dim, 0, k) for result in _sort(x, dim, largest))


_STABLE = {torch.ops.aten.sort.default: _sort, torch.ops.aten.sort.stable: _sort, torch.ops.aten.topk.default: _topk}


class _InF64(TorchDispatchMode):
    """Takes every operator in f64, whatever the model's weights and casts say, as the reference of `check` does.

    Of equal values it sorts the first one first, as ONNX does. PyTorch leaves that open.
    """

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operator = _STABLE.get(operator, operator)
        return tree_map(_widened, operator(*tree_map(_widened, args), **tree_map(_widened, kwargs or {})))


@contextmanager
def _as_exported(model: object) -> Iterator[None]:
    """Leaves the model's state as it was, and avoids the encoder's fast path, which skips padded positions."""
    with ExitStack() as restore:
        restore.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        for module in model.modules() if isinstance(model, nn.Module) else []:
            for state in () if isinstance(module, torch.jit.ScriptModule) else (vars(module), module._buffers):
                restore.callback(state.update, state.copy())
                restore.callback(state.clear)
                state.update({name: value.clone() for name, value in state.items() if isinstance(value, Tensor)})
        yield


def _results(model: Callable[..., Any], apply: Callable[..., Any], inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    log = Log()
    with ExitStack() as hooks:
        for hook in watch_modules(model, log.take) if isinstance(model, nn.Module) else []:
            hooks.enter_context(hook)
        log.take(model_outputs(model, apply(model, tuple(tensor.detach().clone() for tensor in inputs.values()))))
    return log.tensors


def _difference(report: Report) -> str:
    stage = next(stage for stage in report.stages if stage.verdict == "differs")
    if (worst := stage["worst"]) is None:
        return f'"{stage.name}" has another shape'
    ours, theirs = float(worst["reference"]), float(worst["port"])
    return f'"{stage.name}" is {ours:.17g} at {worst["index"]}, where PyTorch has {theirs:.17g}'


def require_faithful(
    path: str,
    title: str,
    model: Callable[..., Any],
    apply: Callable[..., Any],
    inputs: Mapping[str, Tensor],
    precision: str,
    threads: int | None,
) -> None:
    """Checks PyTorch's run of the model as a port of the graph at `path`.

    That run may fail by a fault of its own, such as an overflow in f16. So a run in f64 has the last word.
    """
    options: dict[str, Any] = {"precision": precision, "allow_missing": True, "no_causes": True, "threads": threads}
    report, failure = None, None
    for arithmetic in ExitStack, _InF64:
        try:
            with arithmetic(), _as_exported(model):
                results = _results(model, apply, inputs)
        except Exception as error:
            failure = failure or error
            continue
        report = check(path, results, inputs or None, **options)
        if report.verdict != "differs":
            return
    if report is None:
        assert failure is not None
        raise Error(f"PyTorch cannot run {title} on these inputs ({reason_of(failure)}).") from failure
    raise Error(
        f"PyTorch's export of {title} is unfaithful, so it can judge no port: {_difference(report)}. The exporter "
        f"drops or changes some arguments of operators. Write that step with simpler ones. {INSTEAD}"
    )
