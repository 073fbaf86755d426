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
from ._trace import Subject, Trace, traced
from ._tracer import ChoiceKey

# Each new trace follows the port through at least one more layer of choices.
_MOST_TRACES = 8
# Of the conditions that Python has branched on, so many near ties are tried the other way.
_MOST_BRANCHES = 3
# Handing memory back takes milliseconds, which the check of a small kernel would notice.
_LARGE_RESULTS = 1 << 26
OUTPUT_OPTIONS = ("html", "junit", "reproducer", "save_limits", "save_map")


class _OtherRun(NamedTuple):
    """A run that a correct port may have made in place of the traced one, and of which its dump need show no sign."""

    subject: Subject
    text: str
    # How far rounding must go to lead to it, in standard deviations.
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
) -> Trace:
    model = unwrapped(model)
    gradients = _gradients_in(port) if isinstance(model, nn.Module) else {}
    trace = traced(Subject(model, Call.of(model, inputs), gradients))
    require_faithful(trace, {key: options.get(key) for key in ("threads", "memory")})
    # A copy of what every module returned is as large as a dump, and has served its purpose.
    is_large = sum(x.nbytes for x in trace.results.values()) > _LARGE_RESULTS
    trace.results.clear()
    if is_large:
        _core.release_freed_memory()
    return trace


def _other_outcomes(trace: Trace, report: _core.Report) -> dict[ChoiceKey, Tensor]:
    """The choices that the check took otherwise than the traced run did."""
    taken = dict(report.outcomes)
    others = {}
    for value, (key, own) in trace.tracer.choices.items():
        if (found := taken.get(trace.names.get(value, ""))) is not None:
            outcomes = torch.from_numpy(array_of(found))
            if outcomes.numel() == own.numel() and not torch.equal(outcomes.flatten(), own.flatten().cpu()):
                others[key] = outcomes
    return others


def _other_branches(trace: Trace, precision: object) -> list[_OtherRun]:
    """A run for each condition that rounding could turn. Those are the ones whose other outcome passes as a port's."""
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
            # With no single choice to blame, it takes a coincidence among many.
            margin = stage["noise"]["widest_margin"] if stage["noise"] and stage["noise"]["flipped_ties"] else math.inf
            runs.append(
                _OtherRun(
                    _forcing(trace.subject, {key: turned[stage.name]}),
                    text,
                    0 if stage.verdict != "undecided" else margin,
                )
            )
    return runs[:_MOST_BRANCHES]


def _forcing(subject: Subject, outcomes: Mapping[ChoiceKey, Tensor]) -> Subject:
    return replace(subject, forced={**subject.forced, **outcomes})


def _other_runs(trace: Trace, precision: object) -> list[_OtherRun]:
    stable = _OtherRun(replace(trace.subject, sorts_stably=True), "the port sorts equal integers stably", 0)
    return [stable] * trace.tracer.has_unstable_sort + _other_branches(trace, precision)


def _retraced(subject: Subject) -> Trace | None:
    try:
        return traced(subject)
    except Error:
        # The model need not be able to go on from a faulty port's indices.
        return None


def _uses_batch_statistics(module: nn.Module) -> bool:
    return bool(module.training and getattr(module, "track_running_stats", False))


def check(model: Callable[..., Any], port: Tensors, inputs: Tensors, from_kernel: bool, **options: Any) -> _core.Report:
    """A trace holds for one set of choices. Where the port has made others that are open, the model is run on those."""
    trace = faithful_trace(model, inputs, options, port)
    source = source_of(port, "port", output_name(model), from_kernel=from_kernel)

    def judged(own: Trace, **changes: None) -> _core.Report:
        return _core.check([*arguments_of(own, **options | changes), ("PORT", source)])

    def followed(own: Trace, **changes: None) -> tuple[Trace, _core.Report]:
        report = judged(own, **changes)
        for _ in range(_MOST_TRACES):
            outcomes = {} if Report(report) else _other_outcomes(own, report)
            if not outcomes or (other := _retraced(_forcing(own.subject, outcomes))) is None:
                break
            own, report = other, judged(other, **changes)
        return own, report

    trace, report = followed(trace)
    for run in [] if Report(report) else _other_runs(trace, options["precision"] or trace.dtype):
        if (first := _retraced(run.subject)) is None:
            continue
        other, trial = followed(first, **dict.fromkeys(OUTPUT_OPTIONS))
        if Report(trial):
            other.graph.assume(run.text, run.margin)
            return judged(other)
    if not Report(report) and any(map(_uses_batch_statistics, dict(trace.subject.modules).values())):
        warn_of(
            [
                f"{trace.subject.title} has a batch norm in training mode, which uses the statistics of the batch. If "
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
        model: A function is written in PyTorch's operators.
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
