"""Tracks which value of the graph each tensor holds.

Views alias each other, so the tracking is by storage, and each write gives the storage a new value.
"""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from ._graph import Graph, Shape, Value


class _View(NamedTuple):
    """A tensor's place in its storage. A complex element counts as two real ones."""

    dtype: Any
    offset: int
    shape: Shape
    strides: Shape

    def dense_order(self) -> list[int] | None:
        """Returns the axes in memory order if the elements fill one range, and otherwise None."""
        order = sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])
        step = 1
        for axis in reversed(order):
            if self.shape[axis] > 1 and self.strides[axis] != step:
                return None
            step *= self.shape[axis]
        # An axis of one element may have any stride, and need not move.
        long_axes = iter([axis for axis in order if self.shape[axis] > 1])
        return [next(long_axes) if extent > 1 else axis for axis, extent in enumerate(self.shape)]

    def covers(self, size: int) -> bool:
        return self.offset == 0 and math.prod(self.shape) == size and self.dense_order() is not None

    def places(self) -> Tensor:
        places = torch.tensor(self.offset, device="cpu")
        for extent, stride in zip(self.shape, self.strides, strict=True):
            places = places[..., None] + stride * torch.arange(extent, device="cpu")
        return places.flatten()


def _view_of(tensor: Tensor) -> _View:
    offset, shape, strides = tensor.storage_offset(), tuple(tensor.shape), tensor.stride()
    if not tensor.dtype.is_complex:
        return _View(tensor.dtype, offset, shape, strides)
    return _View(tensor.dtype.to_real(), 2 * offset, (*shape, 2), (*(2 * stride for stride in strides), 1))


def _size_of(tensor: Tensor, view: _View) -> int:
    return int(tensor.untyped_storage().nbytes() // view.dtype.itemsize)


def is_strided(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_quantized


@dataclass(slots=True)
class _Storage:
    # This weak reference keeps another storage from reusing the address, but lets PyTorch free the data.
    reference: Any
    # A view of the whole storage, and its value. It is None for an unwritten storage from outside the run.
    whole: tuple[_View, Value] | None = None
    views: dict[_View, Value] = field(default_factory=dict)


class Memory:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._storages: dict[int, _Storage] = {}
        # The tensors from outside the run, such as weights, with the gradient that each had.
        self._outsiders: dict[int, tuple[Tensor, Tensor | None]] = {}
        self._saved: list[tuple[Any, Any]] = []
        self._titles: dict[int, str] = {}

    def name(self, tensor: Tensor, name: str) -> None:
        self._titles.setdefault(id(tensor), name)

    def restore(self) -> None:
        """Undoes the run's writes to tensors from outside it, since the graph's constants share their memory."""
        for storage, contents in self._saved:
            storage.copy_(contents)
        for tensor, gradient in self._outsiders.values():
            tensor.grad = gradient

    def _storage(self, tensor: Tensor) -> _Storage:
        storage = tensor.untyped_storage()
        if storage._cdata not in self._storages:
            self._storages[storage._cdata] = _Storage(StorageWeakRef(storage))
        return self._storages[storage._cdata]

    def knows(self, tensor: Tensor) -> bool:
        return is_strided(tensor) and tensor.untyped_storage()._cdata in self._storages

    def read(self, tensor: Tensor) -> Value:
        if not is_strided(tensor):
            kind = "nested" if tensor.is_nested else "quantised" if tensor.is_quantized else "sparse"
            return Value(tensor.dtype, (), refusal=f"a {kind} tensor")
        storage, view = self._storage(tensor), _view_of(tensor)
        if storage.whole is None and tensor.requires_grad and tensor.is_leaf:
            self._outsiders.setdefault(id(tensor), (tensor, tensor.grad))
        if view not in storage.views:
            storage.views[view] = self._constant(tensor, view) if storage.whole is None else self._part(tensor, view)
        return self._with_signs(tensor, storage.views[view])

    def bind(self, tensor: Tensor, value: Value) -> None:
        """Records the value of an operator's result, which may be a view of a known storage."""
        if not is_strided(tensor):
            return
        is_new = not self.knows(tensor)
        storage, view = self._storage(tensor), _view_of(tensor)
        value.shape = view.shape
        if value.count not in view.shape:
            value.count = None
        if is_new:
            size = _size_of(tensor, view)
            storage.whole = _View(view.dtype, 0, (size,), (1,)), value
            if not view.covers(size):
                storage.whole = storage.whole[0], self._graph.full([size], 0, view.dtype)
            self.write(tensor, value)
        else:
            storage.views.setdefault(view, self._with_signs(tensor, value))

    def rebase(self, tensor: Tensor, value: Value) -> None:
        """Makes later views of the tensor derive from `value`, if the tensor covers its whole storage."""
        if not is_strided(tensor):
            return
        storage, view = self._storage(tensor), _view_of(tensor)
        if storage.whole is not None and storage.views.get(view) is value and view.covers(_size_of(tensor, view)):
            storage.whole, storage.views = (view, value), {view: value}

    def protect(self, tensor: Tensor) -> None:
        """Saves an outside tensor's contents for `restore`. Call this before anything writes to the tensor."""
        self.read(tensor)
        storage, view = self._storage(tensor), _view_of(tensor)
        if storage.whole is not None:
            return
        memory, size = tensor.untyped_storage(), _size_of(tensor, view)
        self._saved.append((memory, memory.clone()))
        flat = _View(view.dtype, 0, (size,), (1,))
        wholes = [pair for pair in storage.views.items() if pair[0].dtype == view.dtype and pair[0].covers(size)]
        storage.whole = wholes[0] if wholes else (flat, self._constant(tensor, flat))

    def write(self, tensor: Tensor, value: Value) -> None:
        g, storage, view = self._graph, self._storage(tensor), _view_of(tensor)
        value.shape = view.shape
        value = self._with_signs(tensor, value)
        size, count = _size_of(tensor, view), math.prod(view.shape)
        if view.covers(size):
            storage.whole = view, value
        elif count > 0:
            flat = self._flat(tensor, view)
            if (order := view.dense_order()) is not None:
                middle = g.reshape(g.transpose(value, order), [count])
                flat = g.concat(
                    [g.slice(flat, 0, 0, view.offset), middle, g.slice(flat, 0, view.offset + count, size)], 0
                )
            else:
                flat = g.op("ScatterElements", flat, g.literal(view.places()), g.reshape(value, [count]))
            flat.shape = (size,)
            storage.whole = _View(view.dtype, 0, (size,), (1,)), flat
        storage.views = {view: value}

    def _with_signs(self, tensor: Tensor, value: Value) -> Value:
        """Applies a view's conjugate and negative flags, which PyTorch sets without changing the memory."""
        shape = value.shape
        if tensor.is_conj():
            value = self._graph.op("Mul", value, self._graph.literal(torch.tensor([1, -1], dtype=value.dtype)))
        if tensor.is_neg():
            value = self._graph.op("Neg", value)
        value.shape = shape
        return value

    def _constant(self, tensor: Tensor, view: _View) -> Value:
        contents = torch.empty(0, dtype=view.dtype, device=tensor.device)
        contents.set_(tensor.untyped_storage(), view.offset, view.shape, view.strides)
        return Value(view.dtype, view.shape, constant=contents, title=self._titles.get(id(tensor), "constant"))

    def _flat(self, tensor: Tensor, view: _View) -> Value:
        """Returns the tensor's whole storage as a vector."""
        g, whole, size = self._graph, self._storage(tensor).whole, _size_of(tensor, view)
        assert whole is not None
        own, value = whole
        if own.dtype == torch.uint8 and view.dtype != own.dtype and view.dtype.itemsize == 1:
            meanings = g.literal(torch.arange(256, dtype=torch.uint8, device="cpu").view(view.dtype))
            value = g.op("Gather", meanings, g.cast(value, torch.int64))
        elif own.dtype != view.dtype:
            return Value(view.dtype, (size,), refusal=f"a view of the bits of {own.dtype} as {view.dtype}")
        known = math.prod(own.shape)
        flat = g.reshape(g.transpose(value, own.dense_order() or []), [known])
        # `resize_` may have made the storage longer.
        return flat if known >= size else g.concat([flat, g.full([size - known], 0, view.dtype)], 0)

    def _part(self, tensor: Tensor, view: _View) -> Value:
        g, count = self._graph, math.prod(view.shape)
        if count == 0:
            return g.literal(torch.empty(view.shape, dtype=view.dtype, device="cpu"))
        flat = self._flat(tensor, view)
        if (order := view.dense_order()) is None:
            return g.reshape(g.op("Gather", flat, g.literal(view.places())), view.shape)
        if not view.covers(_size_of(tensor, view)):
            flat = g.slice(flat, 0, view.offset, view.offset + count)
        stored = g.reshape(flat, [view.shape[axis] for axis in order])
        return g.transpose(stored, [order.index(axis) for axis in range(len(order))])
