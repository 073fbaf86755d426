"""Gets stages out of PyTorch models, under the paths of their modules."""

from .._commands import assert_matches, check
from ._export import export
from ._record import Recording, record

__all__ = ["Recording", "assert_matches", "check", "export", "record"]
