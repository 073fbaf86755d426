"""Runs `check_kernel`: validates its arguments, searches for a failure, and builds the report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import _core
from .._errors import Error
from .._report import Report
from ..torch._outputs import title_of
from . import KernelOptions, coverage, layouts, parameters, recent_passes, values
from .case import Case
from .contract import new_memory_poisoned
from .inputs import Inputs
from .judge import Judge
from .sample import KernelUnderTest
from .schedule import schedule
from .search import Failure, Search
from .work import estimator

_BUDGET = 64


def _subject(
    kernel: Callable[..., Any], reference: Callable[..., Any], inputs: Any, backward: bool, keep: str | Sequence[str]
) -> KernelUnderTest:
    if not callable(kernel) or not callable(reference):
        raise TypeError("the kernel and the reference are functions or modules.")
    names = [keep] if isinstance(keep, str) else list(keep)
    with new_memory_poisoned():
        own = Inputs(reference, inputs, names)
    known = [*own.example.tensors, *parameters.state_of(reference)]
    if unknown := [name for name in names if name not in known]:
        raise Error(f'keep: the reference has no tensor "{unknown[0]}", but {", ".join(known)}.')
    return KernelUnderTest(kernel, reference, own, parameters.partners(kernel, reference), backward, names)


def _given_case(given: Mapping[str, Any], defaults: Mapping[str, int]) -> Case:
    case = Case(**{**given, "sizes": {**defaults, **given.get("sizes", {})}})
    if case.sizes.keys() != defaults.keys() or case.values not in values.KINDS or case.layout not in layouts.KINDS:
        raise Error(f"{dict(given)} is no case of these inputs, whose sizes are {dict(defaults)}.")
    return case


def _replay(failure: Failure, precision: object, backward: bool, options: KernelOptions) -> str:
    """Returns the text of a call that reproduces the failure."""
    keywords: dict[str, Any] = {"precision": precision, "backward": backward}
    repeated = ("keep", "overwrites", *(() if failure.smallest else ("non_finite", "budget", "seed")))
    keywords |= {name: options.get(name) for name in repeated}
    keywords["case"] = failure.smallest and failure.smallest.to_dict()
    words = ["kernel, reference, inputs", *(f"{name}={value!r}" for name, value in keywords.items() if value)]
    return f"ulpscope.check_kernel({', '.join(words)})"


def run(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    inputs: Any,
    precision: object,
    backward: bool,
    options: KernelOptions,
    files: list[tuple[str, _core.Source]],
) -> Report:
    if (budget := options.get("budget", _BUDGET)) < 1:
        raise Error("the budget is a number of cases, 1 or more.")
    subject = _subject(kernel, reference, inputs, backward, options.get("keep", ()))
    sizes, is_replay = subject.inputs.sizes, "case" in options
    example = _given_case(options["case"], sizes) if is_replay else Case(sizes, seed=options.get("seed", 0))
    overwrites = options.get("overwrites", False)
    judge = Judge(subject, example, precision, options.get("supports"), overwrites, options.get("threads"))
    search = Search(subject, judge, example, names_causes=not options.get("no_causes"))
    ranks = {name: tensor.ndim for name, tensor in subject.inputs.example.tensors.items()}
    cases = schedule(example, subject.inputs.free, ranks, options.get("non_finite", False), estimator(subject))
    if first := search.run(cases, 1 if is_replay else budget):
        failure = search.diagnosis(first, options.get("shrink", True) and not is_replay)
        shown, summary = failure.outcome, search.summary(failure, _replay(failure, precision, backward, options))
        fault = _core.Finding(shown.fault.kind, str(shown.fault)) if shown.fault else None
        return Report(_core.pool_for_kernel([shown.report] if shown.report else [], summary, fault, files))
    reports = [outcome.report for outcome in search.outcomes if outcome.report]
    report = Report(_core.pool_for_kernel(reports, search.summary(None, ""), None, files))
    if report.passed:
        recent_passes.append((title_of(kernel), search.judged, coverage.typical_bound(search.outcomes)))
    return report
