"""The package's exceptions and warnings."""

import inspect
import warnings
from collections.abc import Iterable


class Error(ValueError):
    """Input that cannot be used. The message is that of the command, which would exit with status 2."""

    __module__ = "ulpscope"


class KernelFault(RuntimeError):
    """A defect that running a kernel brought to light, such as a read out of bounds.

    Attributes:
        kind: A stable word for scripts, such as "out_of_bounds".
    """

    __module__ = "ulpscope"

    def __init__(self, message: str, kind: str = "") -> None:
        super().__init__(message)
        self.kind = kind


class Note(UserWarning):
    """Something that was guessed, skipped or lost by a call that returns tensors and no report."""

    __module__ = "ulpscope"


def reason_of(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    message = str(error).strip().partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def warn_of(notes: Iterable[str]) -> None:
    """Issues each note as a warning, attributed to the first line on the stack that is outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("ulpscope."):
        level, frame = level + 1, frame.f_back
    for note in notes:
        warnings.warn(note, Note, stacklevel=level)
