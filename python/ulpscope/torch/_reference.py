"""A PyTorch module or function as the reference of `check` and `run`, and as an ONNX file."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .. import _core
from .._arrays import array_of
from .._errors import Error, warn_of
from .._report import Report
from .._sources import Path, Tensors, is_path, path_text, source_of
from ._call import Call, as_torch
from ._faithful import arguments_of, require_faithful
from ._outputs import GRADIENT, output_name, unwrapped
from ._trace import TracedRun, TraceRequest, traced
from ._tracer import ChoiceKey

# Each new trace follows the port through at least one more layer of choices.
_MOST_TRACES = 8
# At most this many near ties among the conditions that Python branched on are retraced with the other outcome.
_MOST_BRANCHES = 3
# Memory is returned to the system only above this many bytes of results. Doing so takes milliseconds, which would slow
# the check of a small kernel.
_LARGE_RESULTS = 1 << 26
OUTPUT_OPTIONS = ("html", "junit", "reproducer", "save_limits", "save_map")


class _OtherRun(NamedTuple):
    """Another run that a correct port may have made, although its dump may show no sign of that."""

    request: TraceRequest
    text: str
    # The rounding error that it takes to cause this run, in standard deviations.
    margin: float


def _is_gradient(name: str) -> bool:
    return name.partition("#")[0].endswith(GRADIENT) or name.endswith(GRADIENT)


def _gradients_in(port: Tensors) -> dict[str, Tensor]:
    if is_path(port):
        dump = _core.source_named(path_text(port))
        items = [] if _core.names_model(dump) else _core.load(dump).items()
        return {name: as_torch(array_of(tensor)) for name, tensor in items if _is_gradient(name)}
    names = [name for name in port if _is_gradient(str(name))] if isinstance(port, Mapping) else []
    return {name: as_torch(port[name]) for name in names}  # type: ignore[index]


def faithful_trace(
    model: Callable[..., Any], inputs: Tensors, options: Mapping[str, Any], port: Tensors = None
) -> TracedRun:
    model = unwrapped(model)
    gradients = _gradients_in(port) if isinstance(model, nn.Module) else {}
    trace = traced(TraceRequest(model, Call.of(model, inputs), gradients))
    require_faithful(trace, {key: options.get(key) for key in ("threads", "memory")})
    # The copies of the modules' results are as large as a dump, and are no longer needed.
    is_large = sum(x.nbytes for x in trace.results.values()) > _LARGE_RESULTS
    trace.results.clear()
    if is_large:
        _core.release_freed_memory()
    return trace


def _other_outcomes(trace: TracedRun, report: _core.Report) -> dict[ChoiceKey, Tensor]:
    """Returns the choices for which the check adopted other outcomes than the traced run had."""
    taken = dict(report.outcomes)
    others = {}
    for value, (key, own) in trace.tracer.choices.items():
        if (found := taken.get(trace.names.get(value, ""))) is not None:
            outcomes = torch.from_numpy(array_of(found))
            if outcomes.numel() == own.numel() and not torch.equal(outcomes.flatten(), own.flatten().cpu()):
                others[key] = outcomes
    return others


def _other_branches(trace: TracedRun, precision: object) -> list[_OtherRun]:
    """Returns a run for each condition that rounding could flip.

    A condition qualifies if `check` does not reject its opposite outcome, when that is presented as a port's result.
    """
    conditions = {f"condition_{index}": item for index, item in enumerate(trace.tracer.conditions.items())}
    if not conditions:
        return []
    copies = {name: trace.tracer.graph.copy(value) for name, (_, (value, _)) in conditions.items()}
    turned = {name: torch.full(copies[name].dims, not truth) for name, (_, (_, truth)) in conditions.items()}
    arguments = arguments_of(trace, trace.graph_of(copies, [])[0], precision=precision, no_causes=True)
    runs = []
    for stage in Report(_core.check([*arguments, ("PORT", source_of(turned, "conditions"))])).stages:
        key, (value, _) = conditions[stage.name]
        line = value.node.origin[1] if value.node is not None else ""
        text = f"the port takes the other branch of the condition at {line or 'one line'}"
        if stage.verdict != "differs":
            # If no single near tie explains the flip, it would take a coincidence among many roundings.
            margin = stage["noise"]["widest_margin"] if stage["noise"] and stage["noise"]["flipped_ties"] else math.inf
            runs.append(
                _OtherRun(
                    _forcing(trace.request, {key: turned[stage.name]}),
                    text,
                    0 if stage.verdict != "undecided" else margin,
                )
            )
    return runs[:_MOST_BRANCHES]


def _forcing(request: TraceRequest, outcomes: Mapping[ChoiceKey, Tensor]) -> TraceRequest:
    return replace(request, forced={**request.forced, **outcomes})


def _other_runs(trace: TracedRun, precision: object) -> list[_OtherRun]:
    stable = _OtherRun(replace(trace.request, sorts_stably=True), "the port sorts equal integers stably", 0)
    return [stable] * trace.tracer.has_unstable_sort + _other_branches(trace, precision)


def _retraced(request: TraceRequest) -> TracedRun | None:
    try:
        return traced(request)
    except Error:
        # The model may fail on a faulty port's indices.
        return None


def _uses_batch_statistics(module: nn.Module) -> bool:
    return bool(module.training and getattr(module, "track_running_stats", False))


def check(model: Callable[..., Any], port: Tensors, inputs: Tensors, from_kernel: bool, **options: Any) -> _core.Report:
    """Checks a port against a PyTorch model.

    A trace holds for one set of choices. Where the port has decided near ties differently, the model is traced again
    with the port's outcomes.
    """
    trace = faithful_trace(model, inputs, options, port)
    source = source_of(port, "port", output_name(model), from_kernel=from_kernel)

    def judged(own: TracedRun, **changes: None) -> _core.Report:
        return _core.check([*arguments_of(own, **options | changes), ("PORT", source)])

    def followed(own: TracedRun, **changes: None) -> tuple[TracedRun, _core.Report]:
        report = judged(own, **changes)
        for _ in range(_MOST_TRACES):
            outcomes = {} if Report(report) else _other_outcomes(own, report)
            if not outcomes or (other := _retraced(_forcing(own.request, outcomes))) is None:
                break
            own, report = other, judged(other, **changes)
        return own, report

    trace, report = followed(trace)
    for run in [] if Report(report) else _other_runs(trace, options["precision"] or trace.dtype):
        if (first := _retraced(run.request)) is None:
            continue
        other, trial = followed(first, **dict.fromkeys(OUTPUT_OPTIONS))
        if Report(trial):
            other.graph.assume(run.text, run.margin)
            return judged(other)
    if not Report(report) and any(map(_uses_batch_statistics, dict(trace.request.modules).values())):
        warn_of(
            [
                f"{trace.request.title} has a batch norm in training mode, which uses the statistics of the batch. If "
                "the port uses the running ones, call model.eval() first."
            ]
        )
    return report


def run(model: Callable[..., Any], inputs: Tensors, **options: Any) -> _core.Trace:
    return _core.run(arguments_of(faithful_trace(model, inputs, options), **options))


def export(model: Callable[..., Any], inputs: Tensors, path: Path) -> dict[str, Tensor]:
    """Writes a PyTorch module or function as an ONNX model whose stages have the names that `record` gives.

    This is the graph that `check` traces on each call. The file is for the command line, and for other runtimes.

    Args:
        model: A module, or a function that is written in PyTorch's operators.
        inputs: An array or a tensor, a tuple of positional arguments, a dict of keyword arguments, or a file of them.
            The graph is for their shapes and for the branches that they take. Other arguments become constants.
        path: An .onnx file. Weights of over 64 MB go into a second file beside it.

    Returns:
        The tensors among the inputs, under the graph's names for them.

    Raises:
        Error: If the model needs an operator that ulpscope cannot follow, or if the graph does not compute what the
            model does on these inputs. No file is then written. `record` and `diff` work on any model.
    """

    def write() -> dict[str, Tensor]:
        trace = faithful_trace(model, inputs, {})
        trace.graph.save(path_text(path))
        return trace.inputs

    return _core.as_command([], write)
