"""Gets stages out of PyTorch models, under the paths of their modules."""

from ._record import Recording, record
from ._reference import export

__all__ = ["Recording", "export", "record"]
