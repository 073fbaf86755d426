"""The parameters and buffers of a kernel and a reference that are modules."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from ..torch._outputs import unwrapped

# Parameter names get this prefix, so that none collides with the name of an argument.
PREFIX = "self."


def state_of(model: Callable[..., Any]) -> dict[str, Tensor]:
    module = unwrapped(model)
    if not isinstance(module, nn.Module):
        return {}
    return {PREFIX + name: tensor for name, tensor in (*module.named_parameters(), *module.named_buffers())}


def partners(kernel: Callable[..., Any], reference: Callable[..., Any]) -> dict[str, Tensor]:
    """Maps the reference's parameters and buffers to the kernel's, by name or else by the first equal values."""
    theirs, ours = state_of(kernel), state_of(reference)
    found = {name: theirs.pop(name) for name, x in ours.items() if name in theirs and theirs[name].shape == x.shape}
    for name, x in ours.items():
        equal = [key for key, y in theirs.items() if y.shape == x.shape and torch.equal(y.to(x), x)]
        if name not in found and equal:
            found[name] = theirs.pop(equal[0])
    return found


def call_with_state(model: Callable[..., Any], state: Mapping[str, Tensor], arguments: Any, keywords: Any) -> Any:
    if not state:
        return model(*arguments, **keywords)
    own = {name.removeprefix(PREFIX): tensor for name, tensor in state.items()}
    return torch.func.functional_call(unwrapped(model), own, arguments, keywords)


@contextmanager
def loaded(kernel: Callable[..., Any], pairs: Mapping[str, Tensor], tensors: Mapping[str, Tensor]) -> Iterator[None]:
    """Loads a case's parameters into the kernel, and restores them afterwards.

    It writes in place, since a kernel may keep views of its parameters or their addresses.
    """
    kept = [(tensor, tensor.detach().clone()) for tensor in state_of(kernel).values()]
    try:
        with torch.no_grad():
            for name, tensor in pairs.items():
                tensor.copy_(tensors[name])
        yield
    finally:
        with torch.no_grad():
            for tensor, value in kept:
                tensor.copy_(value)
