"""What the conversion and the parity check must agree on."""

import argparse
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from checkpoint import random_model, trained_model
from nanojev import DecisionModel
from prepare import Arrays, InputError, Question, encoder_inputs, read_questions


def limit(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a finite number from 0 up")
    return float(text)


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--length", type=int, default=128, help="tokens in each path")
    parser.add_argument("--candidates", type=int, default=4, help="slots for answers; at least 2")
    parser.add_argument("--build-dir", type=Path, default="build", help="the folder of the two packages")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--checkpoint", type=Path, help="the folder of a trained model")
    source.add_argument("--seed", type=int, default=0, help="of the small model's random weights")
    parser.add_argument(
        "--requests", type=Path, default=Path(__file__).with_name("requests.json"), help="the questions to test with"
    )
    return parser


@dataclass(frozen=True)
class Job:
    model: DecisionModel
    # Each question with the encoder's inputs for it.
    cases: list[tuple[Question, Arrays]]
    encoder_package: Path
    heads_package: Path


def job_from(arguments: argparse.Namespace) -> Job:
    length, candidates = arguments.length, arguments.candidates
    model, tokenizer = trained_model(arguments.checkpoint) if arguments.checkpoint else random_model(arguments.seed)
    questions = read_questions(arguments.requests, tokenizer)
    return Job(
        model,
        [(question, encoder_inputs(question, tokenizer.pad_id, length, candidates)) for question in questions],
        arguments.build_dir / f"nanojev_encoder_fp16_L{length}_K{candidates}.mlpackage",
        arguments.build_dir / f"nanojev_heads_fp16_K{candidates}.mlpackage",
    )


def exit_with(main: Callable[[], int]) -> NoReturn:
    """Status 1 is kept for a difference, so bad input gives 2."""
    try:
        sys.exit(main())
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
