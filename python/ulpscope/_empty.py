"""Stand-ins for PyTorch's constructors of tensors that hold no values yet."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch


def _filling(make_empty: Callable[..., Any], fill: Callable[[Any], object]) -> Callable[..., Any]:
    @functools.wraps(make_empty)
    def make_filled(*args: Any, **kwargs: Any) -> Any:
        tensor = make_empty(*args, **kwargs)
        if kwargs.get("out") is None:
            fill(tensor)
        return tensor

    return make_filled


@contextmanager
def filled_constructors(fill: Callable[[Any], object]) -> Iterator[None]:
    """While it lasts, `fill` gets each tensor that `torch.empty` and its like make."""
    # PyTorch lists its own constructors when this is first used, and must not find the stand-ins then.
    with torch.device("cpu"):
        torch.empty(0)
    constructors = [(torch, name) for name in ("empty", "empty_like", "empty_strided")]
    constructors += [(torch.Tensor, name) for name in ("new_empty", "new_empty_strided")]
    with ExitStack() as stack:
        for owner, name in constructors:
            stack.enter_context(patch.object(owner, name, _filling(getattr(owner, name), fill)))
        yield
