"""Prints whether the first cause that is named for each fault is right, wrong or absent, and then the totals."""

import argparse
import re
from collections import Counter

import torch
import ulpscope

from .faults import FAULTS, Fault
from .ports import dump, reference


def named_causes(stage: ulpscope.Stage) -> list[str]:
    return [f"{cause.kind}: {cause.detail}" for cause in stage.causes if cause.evidence == "model"]


def score(fault: Fault) -> tuple[str, str]:
    """Returns "right", "wrong" or "none", and what the report said."""
    model, x = reference(fault)
    # The dumps hold no gradients of parameters, which `check` would otherwise ask for.
    correct, faulty = (
        ulpscope.check(model, tensors, x, precision=fault.precision, threads=1, allow_missing=True)
        for tensors in (dump(fault, model, x, faulty=False), dump(fault, model, x, faulty=True))
    )
    for stage in correct.stages:
        if causes := named_causes(stage):
            return "wrong", f"on the correct port, at {stage.name}: {causes[0]}"
    if not correct:
        return "wrong", f"the verdict on the correct port is {correct.verdict}"
    first = next((stage for stage in faulty.stages if stage.name == faulty.first_difference), None)
    if first is None:
        return "none", "no stage differs"
    if causes := named_causes(first):
        return "right" if re.search(fault.right_cause, causes[0]) else "wrong", f"{first.name}: {causes[0]}"
    return "none", f"{first.name} differs"


def main() -> None:
    argparse.ArgumentParser(prog="python -m reported_faults", description=__doc__).parse_args()
    torch.set_num_threads(1)
    totals: Counter[str] = Counter()
    for fault in FAULTS:
        outcome, said = score(fault)
        totals[outcome] += 1
        print(f"{outcome:5} {fault.name} ({fault.precision}): {fault.description}\n      {said}", flush=True)
    print(f"{len(FAULTS)} faults: {totals['right']} right, {totals['wrong']} wrong, {totals['none']} none")


if __name__ == "__main__":
    main()
