"""Tracks which of PyTorch's storages started uninitialised, and which have had their addresses taken."""

import weakref
from collections.abc import Iterable
from typing import Any

import torch

from .. import _core

# A Python that is not position-independent, such as Debian's, has its code at 4 MB and its heap soon after.
LOWEST_ADDRESS = 1 << 22

# For each storage that was filled with the poison pattern, this is how many consecutive bytes must hold the pattern to
# count as unwritten. A single narrow integer or fp8 element may hold it by chance.
_poison_runs: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_exposed: weakref.WeakSet[Any] = weakref.WeakSet()
_data_ptr = torch.Tensor.data_ptr


def poison_run(storage: Any) -> int:
    return _poison_runs.get(storage, 0)


def pointed_to(numbers: Iterable[Any]) -> list[Any]:
    """Returns the storages that these 64-bit tensors point into, as a table of data_ptr() values does."""
    tables = [table for table in numbers if table.numel() > 0 and table.max() >= LOWEST_ADDRESS]
    return [
        storage
        for storage in (list(_exposed) if tables else ())
        if any(
            ((table >= storage.data_ptr()) & (table < storage.data_ptr() + storage.nbytes())).any() for table in tables
        )
    ]


def _has_memory(tensor: Any) -> bool:
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.is_cpu and tensor.layout == torch.strided


def poison(tensor: Any) -> None:
    if _has_memory(tensor):
        storage, size = tensor.untyped_storage(), tensor.element_size()
        _core.poison(storage.data_ptr(), storage.nbytes())
        _poison_runs[storage] = size if size == 4 or (size == 2 and tensor.is_floating_point()) else 8


def exposing_data_ptr(tensor: Any) -> int:
    if _has_memory(tensor):
        _exposed.add(tensor.untyped_storage())
    return int(_data_ptr(tensor))
