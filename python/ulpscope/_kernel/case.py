"""The description of one test case of a kernel."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

GIVEN = "given"


@dataclass(frozen=True)
class Case:
    """Together with the user's `inputs`, a case determines the kernel's arguments bit for bit.

    Attributes:
        values: A key of `values.KINDS`.
        layout: A key of `layouts.KINDS`.
        only: The name of the one tensor that `values` and `layout` apply to, or "" for all tensors.
        after: The call just before this one: "" for none, "itself" for the same call, or "another" for a call with
            other values in the same tensors.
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
        """Returns the dict that `check_kernel` takes as its `case`."""
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}
