"""Counts outcomes, and lays the counts out as Markdown tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from .cases import DENSITIES, PRECISIONS
from .judges import RULES
from .outcomes import ULPSCOPE, Outcome
from .tables import table, table_of_counts


@dataclass(frozen=True)
class Counts:
    """How `check` did."""

    correct_ports: int
    false_alarms: int
    undecided: int
    given_a_cause: int
    faulty_ports: int
    located: int
    located_elsewhere: int
    faults_undecided: int
    passed_below_bound: int
    false_passes: int
    above_bound: int
    weaker_than_assert_close: int
    causes_in_table: int
    right_cause: int
    wrong_cause: int
    errors: int


def _split(outcomes: Sequence[Outcome]) -> tuple[list[Outcome], list[Outcome]]:
    return [one for one in outcomes if not one.case.port.fault], [one for one in outcomes if one.case.port.fault]


def count(outcomes: Sequence[Outcome]) -> Counts:
    correct, faulty = _split(outcomes)
    return Counts(
        correct_ports=len(correct),
        false_alarms=sum(one.says("differs") for one in correct),
        undecided=sum(one.says("undecided") for one in correct),
        given_a_cause=sum(bool(one.named_causes) for one in correct),
        faulty_ports=len(faulty),
        located=sum(one.located() for one in faulty),
        located_elsewhere=sum(one.says("differs") and not one.located() for one in faulty),
        faults_undecided=sum(one.says("undecided") for one in faulty),
        passed_below_bound=sum(one.says("pass") and not one.false_pass() for one in faulty),
        false_passes=sum(one.false_pass() for one in faulty),
        above_bound=sum(bool(one.report.stages_above_bound()) for one in outcomes),
        weaker_than_assert_close=sum(one.passed_though_separated() for one in faulty),
        causes_in_table=sum(one.expected_cause is not None for one in faulty),
        right_cause=sum(one.right_cause() for one in faulty),
        wrong_cause=sum(one.wrong_cause() for one in faulty),
        errors=sum(one.says("error") for one in outcomes),
    )


def table_of_check(outcomes: Sequence[Outcome]) -> str:
    groups: dict[str, list[Outcome]] = {}
    for density in DENSITIES:
        dumps = [one for one in outcomes if one.case.density == density]
        groups |= {f"{density}, {p}": [one for one in dumps if one.case.port.precision == p] for p in PRECISIONS}
        groups[f"{density}, all"] = dumps
    for subject in dict.fromkeys(one.case.port.subject for one in outcomes):
        groups[subject] = [one for one in outcomes if one.case.port.subject == subject]
    groups["all"] = list(outcomes)
    return table_of_counts("ports", {name: count(group) for name, group in groups.items() if group})


def table_of_rules(outcomes: Sequence[Outcome]) -> str:
    rows = []
    for precision in (*PRECISIONS, "all"):
        correct, faulty = _split([one for one in outcomes if precision in (one.case.port.precision, "all")])
        for judge in (ULPSCOPE, *RULES):
            counts = [
                (sum(one.says("differs", judge) for one in correct), len(correct)),
                (sum(one.says("pass", judge) for one in faulty), len(faulty)),
                (sum(one.located(judge) for one in faulty), len(faulty)),
                (sum(one.says("undecided", judge) for one in correct + faulty), len(correct + faulty)),
            ]
            rows.append([precision, judge, *(f"{part} of {whole}" for part, whole in counts)])
    return table(["precision", "rule", "false alarms", "faults passed", "faults located", "undecided"], rows)
