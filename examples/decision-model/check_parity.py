"""Runs the two Core ML packages one after the other, and compares them with the PyTorch model in f32.

The exit status is 0 if every request agrees, 1 at the first that does not, and 2 for bad input.
"""

import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from options import Job, exit_with, job_from, limit, parser_for
from prepare import Arrays, InputError, Question, heads_inputs

Package = Callable[[Arrays], Arrays]

# One fp16 step of a probability near 1. Which of two answers this close wins is up to rounding.
NEAR_TIE = 2.0**-11


@cache
def print_once(line: str) -> None:
    print(line)


def simulated(path: Path) -> Package:
    import ulpscope

    def run(inputs: Arrays) -> Arrays:
        try:
            with warnings.catch_warnings(record=True, action="always", category=ulpscope.Note) as notes:
                outputs = ulpscope.run(path, inputs=inputs)
        except ulpscope.Error as error:
            raise InputError(str(error)) from None
        for note in notes:
            print_once(f"note: {note.message}")
        return outputs

    return run


def on_apple_runtime(path: Path) -> Package:
    import coremltools

    predict: Package = coremltools.models.MLModel(str(path), compute_units=coremltools.ComputeUnit.CPU_AND_NE).predict
    return predict


def load_package(path: Path) -> Package:
    if not path.is_dir():
        raise InputError(f"there is no {path}. Run convert_model.py first, with the same options.")
    return on_apple_runtime(path) if sys.platform == "darwin" else simulated(path)


@dataclass(frozen=True)
class Parity:
    """Of one request."""

    non_finite_outputs: list[str]
    same_winner: bool
    # How far the packages' winner trails the original's, in the original's probabilities.
    margin: float
    probability_error: float
    embedding_error: float

    def faults(self, max_probability_error: float, max_embedding_error: float) -> list[str]:
        if self.non_finite_outputs:
            return [f"there is a NaN or an infinity in {' and '.join(self.non_finite_outputs)}"]
        tests = {
            f"the embeddings are off by more than {max_embedding_error}": self.embedding_error <= max_embedding_error,
            "another answer wins": self.margin <= NEAR_TIE,
            f"a probability is off by more than {max_probability_error}": (
                self.probability_error <= max_probability_error
            ),
        }
        return [fault for fault, holds in tests.items() if not holds]

    def __str__(self) -> str:
        winner = "True" if self.same_winner else "False (a near tie)" if self.margin <= NEAR_TIE else "False"
        return (
            f"argmax_agrees={winner} max_probability_error={self.probability_error:.6f} "
            f"embedding_error={self.embedding_error:.6f}"
        )


def embedding_error(expected: NDArray[Any], actual: NDArray[Any]) -> float:
    """The largest distance in a row, as a share of an expected row's length. Unused rows must be 0."""
    padded = np.pad(expected, ((0, len(actual) - len(expected)), (0, 0)))
    return float(np.linalg.norm(actual - padded, axis=1).max() / np.linalg.norm(expected, axis=1).mean())


def measure(job: Job, question: Question, inputs: Arrays, encoder: Package, heads: Package) -> Parity:
    embeddings = job.model.embed(question)
    expected = job.model.score(embeddings, question).softmax(-1).numpy()
    outputs = encoder(inputs)
    outputs |= heads(heads_inputs(question, outputs["embeddings"]))
    actual = outputs["probabilities"][0, : len(expected)]
    non_finite = sorted(name for name, values in outputs.items() if not np.isfinite(values).all())
    # NumPy's argmax picks the first NaN, which is no winner.
    margin = float("nan" if non_finite else expected.max() - expected[actual.argmax()])
    return Parity(
        non_finite,
        same_winner=margin == 0,
        margin=margin,
        probability_error=float(np.abs(actual - expected).max()),
        embedding_error=embedding_error(embeddings.numpy(), outputs["embeddings"][0]),
    )


def main(argv: Sequence[str] | None = None) -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--max-probability-error", type=limit, default=0.02, help="for any one answer")
    parser.add_argument("--max-embedding-error", type=limit, default=0.02, help="as a share of an embedding's length")
    arguments = parser.parse_args(argv)
    job = job_from(arguments)
    encoder, heads = load_package(job.encoder_package), load_package(job.heads_package)

    largest = 0.0
    for question, inputs in job.cases:
        parity = measure(job, question, inputs, encoder, heads)
        print(f"{question.type}: {parity}")
        if faults := parity.faults(arguments.max_probability_error, arguments.max_embedding_error):
            print(f"{question.name} differs: {'; '.join(faults)}")
            return 1
        largest = max(largest, parity.probability_error)
    count = len({question.type for question, _ in job.cases})
    print(f"{count}/{count} request types agree; the largest probability error is {largest:.6f}")
    return 0


if __name__ == "__main__":
    exit_with(main)
