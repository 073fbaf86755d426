"""Scores a list of cases, with one model in memory at a time."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
import transformers

from .cases import Case
from .outcomes import Outcome, score
from .ports import Workshop
from .subjects import SUBJECTS


def run(cases: list[Case], seed: int, ulpscope: Path, keep: Path | None = None) -> Iterator[Outcome]:
    # PyTorch splits sums among threads, so its bits would depend on the machine's size.
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        for subject in SUBJECTS.values():
            if not (own := [case for case in cases if case.port.subject == subject.name]):
                continue
            workshop = Workshop(subject, seed)
            for case in own:
                if outcome := score(workshop, case, ulpscope, keep / case.name if keep else Path(scratch)):
                    yield outcome
