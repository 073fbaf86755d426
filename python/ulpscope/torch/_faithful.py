"""Verifies that a traced graph reproduces the PyTorch run that it was traced from."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from .. import _core
from .._arrays import as_real, tensor_of
from .._errors import Error
from .._report import Report
from .._sources import options_of, source_of
from ._trace import DIFF_ADVICE, TracedRun, TraceRequest

_NARROW = (torch.bfloat16, torch.float16, torch.float32)
# The relative RMS error, in units of a format's epsilon, that is plainly rounding. `diff` allows the same.
_PLAIN_ROUNDING = {torch.bfloat16: 1, torch.float16: 1, torch.float32: 32, torch.float64: 32}


def arguments_of(trace: TracedRun, graph: _core.Graph | None = None, **options: Any) -> list[tuple[str, _core.Source]]:
    model = _core.source_of_graph(graph or trace.graph, trace.request.title)
    return [("MODEL", model), *options_of({"inputs": trace.inputs or None, **options})]


def _is_plainly_faithful(trace: TracedRun, resources: Mapping[str, Any]) -> bool:
    """Tests the graph with one plain run, which costs a fraction of a check and is enough for most models."""
    inputs = [tensor_of(as_real(x)) for x in trace.inputs.values()]
    results = [(trace.names[trace.result_values[key]], tensor_of(as_real(x))) for key, x in trace.results.items()]
    limit = _PLAIN_ROUNDING[trace.dtype] * torch.finfo(trace.dtype).eps
    return _core.plainly_agrees(arguments_of(trace, **resources), inputs, results, limit)


def _widened(value: Any) -> Any:
    if isinstance(value, torch.dtype) and value in _NARROW:
        return torch.float64
    return value.double() if isinstance(value, Tensor) and value.dtype in _NARROW else value


class _InF64(TorchDispatchMode):
    """Runs every operator in f64, whatever the model's weights and casts say, as the reference of `check` does."""

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return tree_map(_widened, operator(*tree_map(_widened, args), **tree_map(_widened, kwargs or {})))


def _results_in_f64(request: TraceRequest) -> dict[str, Tensor] | None:
    try:
        with _InF64():
            return TracedRun(request).results
    except Exception:
        return None


def _difference(report: Report) -> str:
    stage = next(stage for stage in report.stages if stage.verdict == "differs")
    if (worst := stage["worst"]) is None:
        return f'"{stage.name}" has another shape'
    ours, theirs = float(worst["reference"]), float(worst["port"])
    return f'"{stage.name}" is {ours:.17g} at {worst["index"]}, where PyTorch has {theirs:.17g}'


def require_faithful(trace: TracedRun, resources: Mapping[str, Any]) -> None:
    """Checks PyTorch's run as a port of the graph.

    That run may fail by a fault of its own, such as an overflow in f16. So a run in f64 has the last word.
    """
    if _is_plainly_faithful(trace, resources):
        return
    arguments = arguments_of(trace, precision=trace.dtype, allow_missing=True, no_causes=True, **resources)

    def checked(results: dict[str, Tensor]) -> Report:
        return Report(_core.check([*arguments, ("PORT", source_of(results, "PyTorch's run"))]))

    report = checked(trace.results)
    if report.verdict == "differs" and (results := _results_in_f64(trace.request)) is not None:
        report = checked(results)
    if report.verdict == "differs":
        raise Error(
            f"the graph that was traced from {trace.request.title} is unfaithful, so it can judge no port: "
            f"{_difference(report)}. Does a kernel of its own write to a tensor, or does it read memory that nothing "
            f"wrote? Write that step with PyTorch's operators. {DIFF_ADVICE}"
        )
