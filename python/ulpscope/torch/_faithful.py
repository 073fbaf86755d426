"""Holds a graph to the run that it was traced from."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from .. import _core
from .._arrays import array_of
from .._errors import Error
from .._report import Report
from .._sources import options_of, source_of
from ._trace import INSTEAD, Subject, Trace

_NARROW = (torch.bfloat16, torch.float16, torch.float32)
# The relative RMS error, in units of a format's epsilon, that is plainly rounding. `diff` allows the same.
_PLAIN_ROUNDING = {torch.bfloat16: 1, torch.float16: 1, torch.float32: 32, torch.float64: 32}


def arguments_of(trace: Trace, graph: _core.Graph | None = None, **options: Any) -> list[tuple[str, _core.Source]]:
    model = _core.source_of_graph(graph or trace.graph, trace.subject.title)
    return [("MODEL", model), *options_of({"inputs": trace.inputs or None, **options})]


def _is_plainly_faithful(trace: Trace, threads: int | None) -> bool:
    """One run in f64 costs a small part of a check, and settles most models."""
    if len(trace.results) > len(trace.output_names):
        return False
    try:
        exact = dict(_core.run(arguments_of(trace, precision="f64", threads=threads)).items())
    except Error:
        return False
    limit = _PLAIN_ROUNDING[trace.dtype] * torch.finfo(trace.dtype).eps
    for name, result in trace.results.items():
        ours = torch.from_numpy(array_of(exact[name]))
        theirs = torch.view_as_real(result.resolve_conj()) if result.is_complex() else result
        if ours.shape != theirs.shape:
            return False
        if not theirs.is_floating_point():
            if not torch.equal(ours, theirs):
                return False
        elif not torch.dist(ours.double(), theirs.double()) <= limit * torch.linalg.vector_norm(ours.double()):
            return False
    return True


def _widened(value: Any) -> Any:
    if isinstance(value, torch.dtype) and value in _NARROW:
        return torch.float64
    return value.double() if isinstance(value, Tensor) and value.dtype in _NARROW else value


class _InF64(TorchDispatchMode):
    """Takes every operator in f64, whatever the model's weights and casts say, as the reference of `check` does."""

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return tree_map(_widened, operator(*tree_map(_widened, args), **tree_map(_widened, kwargs or {})))


def _results_in_f64(subject: Subject) -> dict[str, Tensor] | None:
    try:
        with _InF64():
            return Trace(subject).results
    except Exception:
        return None


def _difference(report: Report) -> str:
    stage = next(stage for stage in report.stages if stage.verdict == "differs")
    if (worst := stage["worst"]) is None:
        return f'"{stage.name}" has another shape'
    ours, theirs = float(worst["reference"]), float(worst["port"])
    return f'"{stage.name}" is {ours:.17g} at {worst["index"]}, where PyTorch has {theirs:.17g}'


def require_faithful(trace: Trace, threads: int | None) -> None:
    """Checks PyTorch's run as a port of the graph.

    That run may fail by a fault of its own, such as an overflow in f16. So a run in f64 has the last word.
    """
    if _is_plainly_faithful(trace, threads):
        return
    arguments = arguments_of(trace, precision=trace.dtype, allow_missing=True, no_causes=True, threads=threads)

    def checked(results: dict[str, Tensor]) -> Report:
        return Report(_core.check([*arguments, ("PORT", source_of(results, "PyTorch's run"))]))

    report = checked(trace.results)
    if report.verdict == "differs" and (results := _results_in_f64(trace.subject)) is not None:
        report = checked(results)
    if report.verdict == "differs":
        raise Error(
            f"the graph that was traced from {trace.subject.title} is unfaithful, so it can judge no port: "
            f"{_difference(report)}. Does a kernel of its own write to a tensor, or does it read memory that nothing "
            f"wrote? Write that step with PyTorch's operators. {INSTEAD}"
        )
