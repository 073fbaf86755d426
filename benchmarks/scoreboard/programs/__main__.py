"""Scores `ulpscope check` on correct ports and mutants of random programs."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from harness import COMMAND

from .cases import PROGRAMS, QUICK_PROGRAMS, labels
from .outcomes import LeftOut, Outcome
from .program import draw_program
from .runner import Board
from .tally import count, false_alarm_rates, tables


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected at least 1, not {text}")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark scoreboard.programs", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="picks the programs, ports and mutants (default: 1)")
    size = parser.add_mutually_exclusive_group()
    size.add_argument(
        "--programs", metavar="N", type=positive, default=PROGRAMS, help=f"how many to draw (default: {PROGRAMS})"
    )
    size.add_argument("--quick", action="store_true", help="the subset that the tests run")
    parser.add_argument("--only", metavar="GLOB", action="append", help="only cases with such an id; may be repeated")
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep the files of each case, and its command")
    parser.add_argument("--list", action="store_true", help="print the ids of the cases, and stop")
    parser.add_argument("--jobs", metavar="N", type=positive, default=1, help="processes to use (default: 1)")
    parser.add_argument("--ulpscope", metavar="FILE", type=Path, default=COMMAND, help="the command to score")
    arguments = parser.parse_args()

    keep = arguments.keep and arguments.keep.resolve()
    board = Board(arguments.seed, arguments.ulpscope.resolve(), arguments.only or ["*"], keep)
    drawn = labels(QUICK_PROGRAMS if arguments.quick else arguments.programs)
    planned = {label: cases for label in drawn if (cases := board.cases(draw_program(board.seed, label)))}
    names = [case.name for cases in planned.values() for case in cases]
    if not names:
        parser.error("no case has such an id with this seed; --list prints them")
    if arguments.list:
        print(*names, sep="\n")
        return 0

    print(f"Scoring {len(names)} cases of {len(planned)} programs with seed {board.seed}. Misses:\n", flush=True)
    outcomes: list[Outcome] = []
    left_out: Counter[str] = Counter()
    for result in board.run(list(planned), arguments.jobs):
        if isinstance(result, LeftOut):
            left_out[result.reason] += 1
            continue
        outcomes.append(result)
        if miss := result.miss():
            print(f"- {result.case.name}: {miss}", flush=True)
    print()
    for reason, number in sorted(left_out.items()):
        print(f"{number} cases were left out, because {reason}.")
    if outcomes:
        print("", "\n\n".join(tables(outcomes)), "", *false_alarm_rates(outcomes), sep="\n")
    return 1 if count(outcomes).failed() else 0


if __name__ == "__main__":
    sys.exit(main())
