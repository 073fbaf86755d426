"""What tells one call of a kernel from another."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

GIVEN = "given"


@dataclass(frozen=True)
class Case:
    """With the user's `inputs`, it determines the arguments bit for bit.

    Attributes:
        values: A key of `values.KINDS`.
        layout: A key of `layouts.KINDS`.
        only: The one tensor that gets those, or "" for all.
        after: The call that comes just before: "" for none, "itself", or "another" with other values in its tensors.
    """

    sizes: Mapping[str, int]
    values: str = GIVEN
    layout: str = GIVEN
    only: str = ""
    after: str = ""
    seed: int = 0

    def with_size(self, name: str, size: int) -> "Case":
        return replace(self, sizes={**self.sizes, name: size})

    def applies_to(self, tensor: str) -> bool:
        return self.only in ("", tensor)

    def to_dict(self) -> dict[str, Any]:
        """What `check_kernel` takes as its `case`."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}
