"""Undoes what a run assigns to a model's attributes. What it writes into tensors is undone by `Memory`."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn

# A container with more items is taken for a fixed table, such as a vocabulary, and is not restored.
_MOST_ITEMS = 4096


def _owners(model: Callable[..., Any]) -> list[Any]:
    """Returns the model itself, or the modules and optimisers that a function refers to."""
    if isinstance(model, nn.Module):
        return [model]
    named = [getattr(model, "__self__", None)]
    if isinstance(function := getattr(model, "__func__", model), FunctionType):
        variables = inspect.getclosurevars(function)
        named += [*variables.nonlocals.values(), *variables.globals.values()]
    return [each for each in named if isinstance(each, nn.Module | torch.optim.Optimizer)]


def _reached(roots: list[Any]) -> Iterator[Any]:
    """Yields the tensors, lists, tuples and dicts inside these objects, including each object's `__dict__`."""
    seen, waiting = set(), list(roots)
    while waiting:
        item = waiting.pop()
        if id(item) in seen or isinstance(item, type | ModuleType | FunctionType):
            continue
        seen.add(id(item))
        if isinstance(item, Tensor):
            yield item
        elif isinstance(item, dict | list | tuple):
            if len(item) <= _MOST_ITEMS:
                yield item
                waiting += item.values() if isinstance(item, dict) else item
        elif hasattr(item, "__dict__"):
            waiting.append(vars(item))


def _restorer(item: Any) -> Callable[[], None]:
    """Returns a function that restores `item`. It avoids needless changes, since other threads may read the model."""
    if isinstance(item, dict):
        entries = dict(item)

        def restore_dict() -> None:
            for key in item.keys() - entries.keys():
                del item[key]
            item.update({key: value for key, value in entries.items() if item.get(key, item) is not value})

        return restore_dict
    if isinstance(item, list):
        items = list(item)
        return lambda: item.__setitem__(slice(None), items)
    if not isinstance(item, Tensor) or not item.is_leaf or nn.parameter.is_lazy(item) or item.layout != torch.strided:
        return lambda: None
    data, gradient, is_needed = item.data, item.grad, item.requires_grad

    def restore_tensor() -> None:
        if item.dtype != data.dtype or item.shape != data.shape or item.data_ptr() != data.data_ptr():
            item.grad, item.data = None, data
        if item.grad is not gradient or item.requires_grad != is_needed:
            item.requires_grad_(is_needed).grad = gradient

    return restore_tensor


@contextmanager
def state_kept(model: Callable[..., Any]) -> Iterator[None]:
    restorers = [_restorer(item) for item in _reached(_owners(model)) if not isinstance(item, tuple)]
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        for restore in restorers:
            restore()
