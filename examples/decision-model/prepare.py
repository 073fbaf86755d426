"""From a request in JSON to token paths, and from those to the inputs of the two packages."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

_JSON_NAMES: dict[type, str] = {str: "a string", list: "a list", dict: "an object"}


class InputError(Exception):
    """Something that the user gave cannot be used. The message says what."""


@dataclass(frozen=True)
class Tokenizer:
    encode: Callable[[str], list[int]]  # Adds no special tokens.
    eos_id: int
    pad_id: int


@dataclass(frozen=True)
class Question:
    name: str
    type: str
    answers: list[str]
    # One for each answer, except that a boolean has one for both.
    paths: list[list[int]]


def _member(record: Any, key: str, kind: type) -> Any:
    if not isinstance(record, dict) or not isinstance(record.get(key), kind):
        raise InputError(f'"{key}" must be {_JSON_NAMES[kind]}')
    return record[key]


def _candidates(question: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The answers, and the text of each path."""
    match question["type"]:
        case "boolean":
            return ["false", "true"], ["The proposition is true."]
        case "choice":
            criteria = _member(question, "criteria", dict)
            answers, texts = list(criteria), [f"{key}: {_member(criteria, key, str)}" for key in criteria]
        case "score":
            texts = _member(question, "criteria", list)
            if not all(isinstance(text, str) for text in texts):
                raise InputError('each level of "criteria" must be a string')
            answers = [str(level) for level in range(len(texts))]
        case other:
            raise InputError(f'the type "{other}" is none of choice, boolean and score')
    if len(answers) < 2:
        raise InputError('"criteria" must offer at least two answers')
    return answers, texts


def _question_text(question: dict[str, Any]) -> str:
    text = f"Question type: {_member(question, 'type', str)}\nQuestion:\n{_member(question, 'instructions', str)}\n"
    if question["type"] != "boolean" or question.get("criteria") is None:
        return text
    criteria = _member(question, "criteria", dict)
    if not criteria.keys() <= {"false", "true"}:
        raise InputError('the "criteria" of a boolean may only have the keys "false" and "true"')
    for key in ("false", "true"):
        if key in criteria:
            text += f"{key.capitalize()} criterion: {_member(criteria, key, str)}\n"
    return text


def questions_of(request: Any, tokenizer: Tokenizer) -> list[Question]:
    """Every question about every state, in order."""
    questions = []
    for number, state in enumerate(_member(request, "states", list)):
        for key, question in _member(state, "questions", dict).items():
            name = f"{state.get('id', number)}/{key}"
            try:
                # Each piece is tokenised by itself, so no token spans two of them.
                prefix = tokenizer.encode(f"State:\n{_member(state, 'state', str)}\n")
                prefix += tokenizer.encode(_question_text(question))
                answers, texts = _candidates(question)
            except InputError as error:
                raise InputError(f"question {name}: {error}") from None
            paths = [[*prefix, *tokenizer.encode(f"Candidate:\n{text}\nDecision:"), tokenizer.eos_id] for text in texts]
            questions.append(Question(name, question["type"], answers, paths))
    if not questions:
        raise InputError("it asks no question")
    return questions


def read_questions(path: Path, tokenizer: Tokenizer) -> list[Question]:
    try:
        return questions_of(json.loads(path.read_bytes()), tokenizer)
    except (InputError, OSError, ValueError) as error:
        raise InputError(f"{path}: {error}") from None


def encoder_inputs(question: Question, pad_id: int, length: int, candidates: int) -> Arrays:
    """Nothing is truncated: a question that does not fit is an error."""
    if len(question.answers) > candidates:
        raise InputError(f"question {question.name} has {len(question.answers)} answers; --candidates is {candidates}")
    if (longest := max(map(len, question.paths))) > length:
        raise InputError(f"question {question.name} has a path of {longest} tokens; --length is {length}")
    ids = np.full((candidates, length), pad_id, np.int32)
    mask = np.zeros((candidates, length), np.int32)
    eos_map = np.zeros((candidates, 1, length), np.float32)
    for row, path in enumerate(question.paths):
        ids[row, : len(path)] = path
        mask[row, : len(path)] = 1
        eos_map[row, 0, len(path) - 1] = 1
    return {"input_ids": ids, "attention_mask": mask, "eos_map": eos_map}


def heads_inputs(question: Question, embeddings: NDArray[Any]) -> Arrays:
    return {
        "embeddings": embeddings.astype(np.float32),
        "candidate_mask": (np.arange(embeddings.shape[1])[None] < len(question.paths)).astype(np.float32),
        "use_set_head": np.array([[question.type == "choice"]], np.float32),
        "is_boolean": np.array([[question.type == "boolean"]], np.float32),
    }
