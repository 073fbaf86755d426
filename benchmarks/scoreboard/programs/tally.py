"""Counts the outcomes of random programs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..tables import false_alarm_rate, table_of_counts
from .cases import KERNELS
from .grammar import KINDS
from .outcomes import Outcome
from .program import DUMPS


@dataclass(frozen=True)
class Counts:
    correct_ports: int
    false_alarms: int
    undecided: int
    given_a_cause: int
    plain_mutants: int
    plain_passed: int
    plain_undecided: int
    other_mutants: int
    other_passed: int
    other_undecided: int
    above_bound: int
    weaker_than_assert_close: int
    errors: int

    def failed(self) -> bool:
        return bool(self.false_alarms or self.plain_passed or self.errors)


def count(outcomes: Sequence[Outcome]) -> Counts:
    roles = Counter(one.truth.role for one in outcomes)
    answers = Counter((one.truth.role, one.verdict) for one in outcomes)
    return Counts(
        correct_ports=roles["correct"],
        false_alarms=answers["correct", "differs"],
        undecided=answers["correct", "undecided"],
        given_a_cause=sum(one.truth.role == "correct" and bool(one.causes) for one in outcomes),
        plain_mutants=roles["plain"],
        plain_passed=answers["plain", "pass"],
        plain_undecided=answers["plain", "undecided"],
        other_mutants=roles["other"],
        other_passed=answers["other", "pass"],
        other_undecided=answers["other", "undecided"],
        above_bound=sum(bool(one.stages_above_bound) for one in outcomes),
        weaker_than_assert_close=sum(one.passed_though_separated() for one in outcomes),
        errors=sum(one.verdict == "error" for one in outcomes),
    )


def tables(outcomes: Sequence[Outcome]) -> list[str]:
    """Lays the counts out by precision, by dump and by kind of step. A program counts under each of its kinds."""
    by_precision = {name: [one for one in outcomes if one.case.precision == name] for name in KERNELS}
    groupings = {
        "precision": by_precision | {"all": list(outcomes)},
        "dump": {name: [one for one in outcomes if one.case.dump == name] for name in DUMPS},
        "kind of step": {name: [one for one in outcomes if name in one.kinds] for name in KINDS},
    }
    return [
        table_of_counts(title, {name: count(group) for name, group in groups.items() if group})
        for title, groups in groupings.items()
    ]


def false_alarm_rates(outcomes: Sequence[Outcome]) -> list[str]:
    """Bounds the rate by port and, because the ports of one program are not independent, by program."""
    correct = [one for one in outcomes if one.truth.role == "correct"]
    alarms = [one for one in correct if one.verdict == "differs"]
    programs, alarming = ({one.case.program for one in group} for group in (correct, alarms))
    return [
        false_alarm_rate(len(alarms), len(correct), "correct ports"),
        false_alarm_rate(len(alarming), len(programs), "programs"),
    ]
