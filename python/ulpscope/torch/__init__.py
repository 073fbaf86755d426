"""Gets stages out of PyTorch models, under the paths of their modules."""

from ._export import export
from ._record import Recording, record

__all__ = ["Recording", "export", "record"]
