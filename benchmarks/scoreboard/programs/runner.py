"""Scores the programs of a seed, in one process or several."""

import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from multiprocessing import get_context
from pathlib import Path

from .cases import Case, plan
from .outcomes import LeftOut, Outcome, score
from .program import Program, draw_program
from .truth import Ports


@dataclass(frozen=True)
class Board:
    seed: int
    ulpscope: Path
    globs: Sequence[str] = ("*",)
    keep: Path | None = None

    def cases(self, program: Program) -> list[Case]:
        return [case for case in plan(self.seed, program) if any(fnmatchcase(case.name, glob) for glob in self.globs)]

    def score_program(self, label: str) -> list[Outcome | LeftOut]:
        ports = Ports(draw_program(self.seed, label))
        with tempfile.TemporaryDirectory() as scratch:
            return [
                score(ports, case, self.ulpscope, self.keep / case.name if self.keep else Path(scratch))
                for case in self.cases(ports.program)
            ]

    def run(self, labels: Sequence[str], jobs: int = 1) -> Iterator[Outcome | LeftOut]:
        """The results and their order do not depend on `jobs`."""
        if jobs == 1:
            yield from chain.from_iterable(map(self.score_program, labels))
            return
        # A forked child would inherit the locks of PyTorch's threads without the threads.
        with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
            yield from chain.from_iterable(pool.map(self.score_program, labels))
