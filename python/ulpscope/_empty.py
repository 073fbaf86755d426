"""Patches `torch.empty` and the related constructors, to control what uninitialised tensors contain."""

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
    """Within this context, calls `fill` on each tensor that `torch.empty` or a related constructor makes."""
    # PyTorch caches a list of its constructors on the first use of a device context. That must precede the patches.
    with torch.device("cpu"):
        torch.empty(0)
    constructors = [(torch, name) for name in ("empty", "empty_like", "empty_strided")]
    constructors += [(torch.Tensor, name) for name in ("new_empty", "new_empty_strided")]
    with ExitStack() as stack:
        for owner, name in constructors:
            stack.enter_context(patch.object(owner, name, _filling(getattr(owner, name), fill)))
        yield
