"""What the cases of a search covered, in words."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from . import layouts, parameters, values
from .case import GIVEN, Case
from .judge import CaseOutcome
from .sample import KernelUnderTest

_MOST_LISTED = 12


def _listed(items: Iterable[object]) -> str:
    texts = list(dict.fromkeys(map(str, items)))
    return ", ".join(texts if len(texts) <= _MOST_LISTED else [*texts[: _MOST_LISTED - 3], "...", *texts[-2:]])


def typical_bound(outcomes: Sequence[CaseOutcome]) -> float:
    """Takes the median bound of each result over the cases, and returns the largest of those medians."""
    bounds = defaultdict(list)
    for stage in (stage for outcome in outcomes for stage in outcome.stages):
        if stage["noise"] and stage["noise"]["ruled_out"] is not None:
            bounds[stage["name"]].append(float(stage["noise"]["ruled_out"]))
    return max(map(statistics.median, bounds.values()), default=0.0)


def _is_tested(outcome: CaseOutcome) -> bool:
    return any(stage["verdict"] not in ("undecided", "differs") for stage in outcome.stages)


def covered(subject: KernelUnderTest, outcomes: Sequence[CaseOutcome]) -> list[str]:
    cases: list[Case] = [outcome.case for outcome in outcomes if _is_tested(outcome)]
    if not cases:
        return []
    lines = [f"{name} = {_listed(sorted(case.sizes[name] for case in cases))}" for name in subject.inputs.sizes]
    for title, kinds, seen in (
        ("values", values.KINDS, {case.values if subject.inputs.free else GIVEN for case in cases}),
        ("tensors", layouts.KINDS, {case.layout for case in cases}),
    ):
        lines.append(f"{title} {'; '.join(kind.text for name, kind in kinds.items() if name in seen)}")
    lines.append(
        "results "
        + _listed(stage["name"] for outcome in outcomes for stage in outcome.stages if stage["verdict"] != "undecided")
    )
    return lines


def left_out(
    subject: KernelUnderTest, outcomes: Sequence[CaseOutcome], refusals: Sequence[tuple[str, object, str]]
) -> list[str]:
    """Returns a line for each thing that was not tested. A refusal is (what was refused, its value, the reason)."""
    lines = []
    if not subject.inputs.sizes:
        lines.append("other sizes, which need `inputs` to be a function such as lambda rows=32, columns=64: ...")
    if kept := [name for name in subject.inputs.example.tensors if name not in subject.inputs.free]:
        lines.append(f"other values of {_listed(kept)} than `inputs` gives")
    if alone := [name for name in parameters.state_of(subject.reference) if name not in subject.partners]:
        lines.append(f"other values of {_listed(alone)}, for which the kernel has no parameter")
    if not subject.backward and any(tensor.requires_grad for tensor in subject.inputs.example.tensors.values()):
        lines.append("gradients, which need backward=True")
    stages = [stage for outcome in outcomes for stage in outcome.stages]
    decided = {stage["name"] for stage in stages if stage["verdict"] != "undecided"}
    if doubtful := [stage["name"] for stage in stages if stage["name"] not in decided]:
        lines.append(f"{_listed(doubtful)}: within rounding, but constant or too noisy to judge in every case")
    groups: dict[tuple[str, str], tuple[str, list[object]]] = {}
    for name, value, reason in refusals:
        # Refusals are grouped by the start of their reason, since the rest quotes numbers that differ between cases.
        groups.setdefault((name, reason.partition(":")[0]), (reason, []))[1].append(value)
    for (name, _), (reason, refused) in groups.items():
        lines.append(f"{name} = {_listed(sorted(refused))}: {reason}")  # type: ignore[type-var]
    for text, cases in (
        (
            "the reference is not finite, leaves the precision's range, or is too sensitive to prove a fault",
            [x.case for x in outcomes if x.state == "unfit"],
        ),
        (
            "too ill-conditioned or too constant to judge",
            [x.case for x in outcomes if x.state == "undecided" and not _is_tested(x)],
        ),
    ):
        kinds = Counter(case.values for case in cases if case.values != GIVEN)
        if cases:
            count = f"{len(cases)} case{'s' * (len(cases) > 1)}"
            lines.append(f"{count}{f' ({_listed(kinds)})' if kinds else ''}: {text}")
    return lines
