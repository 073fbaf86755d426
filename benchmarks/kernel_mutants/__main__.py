"""Scores `ulpscope.check_kernel` on mutants of Triton and CUDA kernels, beside allclose and assert_close."""

import argparse
import functools
import multiprocessing
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

from .edit import CLASSES
from .judges import JUDGES, Outcome, judge_correct, judge_mutant
from .kernels import HALF_OF, HALVES
from .mutants import Mutant, sample


def _outcomes(judge: Callable[[Any], Outcome], cases: Sequence[Any], jobs: int) -> Iterator[Outcome]:
    if jobs == 1:
        torch.set_num_threads(1)
        yield from map(judge, cases)
        return
    # A forked process would inherit thread pools that have no threads.
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        yield from pool.map(judge, cases)


def _row(labels: Sequence[str], outcomes: Sequence[Outcome]) -> str:
    counts = [sum(outcome.failed[index] for outcome in outcomes) for index in range(len(JUDGES))]
    cells = [f"{count} ({count / len(outcomes):.1%})" for count in counts]
    return f"| {' | '.join([*labels, str(len(outcomes)), *cells])} |"


def _print_table(results: Sequence[tuple[Mutant, Outcome]]) -> None:
    print(f"\n| class | half | mutants | {' | '.join(JUDGES)} |\n|---|---|--:|--:|--:|--:|")
    groups = {name: (name,) for name in CLASSES[:-1]} | {"all but precision": CLASSES[:-1], "precision": CLASSES[-1:]}
    for label, classes in groups.items():
        for half in HALVES:
            chosen = [o for m, o in results if o.failed and m.edit.rule_class in classes and HALF_OF[m.kernel] == half]
            if chosen:
                print(_row([label, half], chosen))
    left_out = Counter(outcome.verdict for _, outcome in results if not outcome.failed)
    print(f"\nNot counted: {left_out['equivalent']} equivalent, and {left_out['did not compile']} did not compile.")
    print("A fault on the example input counts as found by the peers too, though a GPU would hide most faults.")


def score_mutants(mutants: Sequence[Mutant], seed: int, jobs: int, states_f32: bool) -> None:
    judge = functools.partial(judge_mutant, states_f32=states_f32)
    results, totals = [], Counter(mutant.kernel for mutant in mutants)
    for mutant, outcome in zip(mutants, _outcomes(judge, [(m, seed) for m in mutants], jobs), strict=True):
        results.append((mutant, outcome))
        if outcome.difference is not None:
            print(f"missed: {mutant} | {outcome.verdict} | differs by {outcome.difference:.1e}", flush=True)
        done = [o for m, o in results if m.kernel == mutant.kernel]
        if len(done) == totals[mutant.kernel]:
            counted = [o.failed for o in done if o.failed]
            found = ", ".join(f"{name} {sum(row[index] for row in counted)}" for index, name in enumerate(JUDGES))
            print(f"{mutant.kernel} ({HALF_OF[mutant.kernel]}): of {len(counted)} mutants, {found}", flush=True)
    _print_table(results)


def count_false_alarms(names: Sequence[str], seeds: range, jobs: int, states_f32: bool) -> int:
    cases, outcomes = [(name, seed) for name in names for seed in seeds], []
    for (name, seed), outcome in zip(
        cases, _outcomes(functools.partial(judge_correct, states_f32=states_f32), cases, jobs), strict=True
    ):
        outcomes.append(outcome)
        if outcome.failed[0]:
            print(f"false alarm: {name} with seed {seed}: {outcome.verdict}", flush=True)
        if seed == seeds[-1]:
            passes = sum(not o.failed[0] for o in outcomes[-len(seeds) :])
            print(f"{name} ({HALF_OF[name]}): passes on {passes} of {len(seeds)} seeds", flush=True)
    print(f"\n| | runs | {' | '.join(JUDGES)} |\n|---|--:|--:|--:|--:|\n{_row(['false alarms'], outcomes)}")
    return sum(outcome.failed[0] for outcome in outcomes)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark kernel_mutants", description=__doc__)
    parser.add_argument("--half", choices=[*HALVES, "all"], default="all", help="which kernels (default: all)")
    parser.add_argument("--only", nargs="+", choices=list(HALF_OF), metavar="NAME", help="only these kernels")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="how many processes (default: 1)")
    parser.add_argument("--seeds", type=int, metavar="N", help="check the correct kernels instead, on N seeds each")
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="picks the inputs, but not the mutants")
    parser.add_argument("--f32", action="store_true", help='state precision="f32" where the correct kernel passes that')
    parser.add_argument("--precision-only", action="store_true", help="only the mutants that lower the precision")
    parser.add_argument("--list", action="store_true", help="print the mutants, and stop")
    options = parser.parse_args()

    names = [
        name for name, half in HALF_OF.items() if options.half in (half, "all") and name in (options.only or [name])
    ]
    if not names:
        parser.error("none of those kernels is in that half")
    if options.seeds:
        return (
            1
            if count_false_alarms(names, range(options.seed, options.seed + options.seeds), options.jobs, options.f32)
            else 0
        )
    mutants = [mutant for mutant in sample() if mutant.kernel in names]
    mutants = [mutant for mutant in mutants if mutant.edit.rule_class == CLASSES[-1] or not options.precision_only]
    if options.list:
        print(*mutants, sep="\n")
    else:
        score_mutants(mutants, options.seed, options.jobs, options.f32)
    return 0


if __name__ == "__main__":
    sys.exit(main())
