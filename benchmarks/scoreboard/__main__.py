"""Scores `ulpscope check` on correct and faulty ports, beside the rules that people use without it."""

import argparse
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from harness import COMMAND

from .cases import plan, quick_plan
from .runner import run
from .subjects import HELD_OUT, MAIN
from .tables import false_alarm_rate
from .tally import count, table_of_check, table_of_rules


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark scoreboard", description=__doc__)
    parser.add_argument(
        "--seed", type=int, default=1, help="picks the inputs and where faults are planted (default: 1)"
    )
    board = parser.add_mutually_exclusive_group()
    board.add_argument("--quick", action="store_true", help="the subset that the tests run")
    board.add_argument("--held-out", action="store_true", help="other trained models, on which nothing is fitted")
    parser.add_argument("--only", metavar="GLOB", action="append", help="only cases with such an id; may be repeated")
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep the files of each case, and its command")
    parser.add_argument("--list", action="store_true", help="print the ids of the cases, and stop")
    parser.add_argument("--ulpscope", metavar="FILE", type=Path, default=COMMAND, help="the command to score")
    arguments = parser.parse_args()

    cases = (
        quick_plan(arguments.seed)
        if arguments.quick
        else plan(arguments.seed, HELD_OUT if arguments.held_out else MAIN)
    )
    cases = [case for case in cases if any(fnmatchcase(case.name, glob) for glob in arguments.only or ["*"])]
    if not cases:
        parser.error("no case has such an id with this seed; --list prints them")
    if arguments.list:
        print(*(case.name for case in cases), sep="\n")
        return 0

    print(f"Scoring {len(cases)} cases with seed {arguments.seed}. Misses:\n", flush=True)
    outcomes = []
    for outcome in run(
        cases, arguments.seed, arguments.ulpscope.resolve(), arguments.keep and arguments.keep.resolve()
    ):
        outcomes.append(outcome)
        if miss := outcome.miss():
            print(f"- {outcome.case.name}: {miss}", flush=True)
    print(f"\n{len(cases) - len(outcomes)} cases were left out, because their fault changes no dumped bit.")
    print("", table_of_check(outcomes), "", table_of_rules(outcomes), sep="\n")
    counts = count(outcomes)
    print(f"\n{false_alarm_rate(counts.false_alarms, counts.correct_ports, 'correct ports')}")
    return 1 if counts.false_alarms or counts.false_passes or counts.errors else 0


if __name__ == "__main__":
    sys.exit(main())
