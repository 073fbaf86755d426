"""Gathers and scatters."""

import math
from typing import Any

import torch
from torch import Tensor

from .._graph import Graph, Value
from .elementwise import Operand, truth
from .reductions import along_one_axis
from .table import decomposes, lowers

_REDUCTIONS = {
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "mul",
    "prod": "mul",
    "amax": "max",
    "amin": "min",
}


def _indices(g: Graph, index: Value) -> Value:
    return g.cast(g.reshape(index, [1]) if index.rank == 0 else index, torch.int64)


def _is_mask(index: Any) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


@lowers("nonzero")
def _nonzero(g: Graph, out: Tensor, x: Value) -> Value:
    if x.rank == 0:
        return g.literal(out.cpu())
    (places,) = g.ops("NonZero", [torch.int64], truth(g, x))
    places.count = len(out)
    return g.transpose(places, [1, 0])


@lowers("embedding")
def _embedding(g: Graph, _: Tensor, weight: Value, index: Value, *__: Any) -> Value:
    return g.op("Gather", weight, g.cast(index, torch.int64))


@lowers("index_select")
@along_one_axis
def _index_select(g: Graph, _: Tensor, x: Value, dim: int, index: Value) -> Value:
    return g.op("Gather", x, _indices(g, index), axis=dim)


@lowers("gather")
def _gather(g: Graph, out: Tensor, x: Value, dim: int, index: Value, **_: Any) -> Value:
    values = g.op("GatherElements", g.reshape(x, [1]) if x.rank == 0 else x, _indices(g, index), axis=dim)
    return values if index.rank else g.reshape(values, [])


@lowers("index _unsafe_index")
def _index_one_axis(g: Graph, _: Tensor, x: Value, indices: list[Value | None]) -> Value | None:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) > 1 or _is_mask(given[0][1]):
        return None
    return g.op("Gather", x, g.cast(given[0][1], torch.int64), axis=given[0][0])


def _as_one_axis(x: Tensor, indices: list[Tensor | None]) -> tuple[list[int], Tensor, int]:
    """Returns a permutation that makes the indexed axes adjacent, flat indices into them, and their position."""
    plain: list[Tensor | None] = []
    for index in indices:
        plain += index.nonzero().unbind(1) if index is not None and _is_mask(index) else [index]
    axes = [axis for axis, index in enumerate(plain) if index is not None]
    # As in NumPy, indexed axes that are not neighbours go to the front.
    first = axes[0] if axes == list(range(axes[0], axes[-1] + 1)) else 0
    others = [axis for axis in range(x.dim()) if axis not in axes]
    joined = torch.zeros((), dtype=torch.int64, device=x.device)
    for axis in axes:
        joined = joined * x.shape[axis] + plain[axis].to(x.device, torch.int64) % x.shape[axis]  # type: ignore[union-attr]
    return [*others[:first], *axes, *others[first:]], joined, first


def _joined(x: Tensor, indices: list[Tensor | None], first: int) -> Tensor:
    count = sum(0 if index is None else index.dim() if _is_mask(index) else 1 for index in indices)
    return x.flatten(first, first + count - 1)


@decomposes("index _unsafe_index")
def _index(_: Tensor, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    order, joined, first = _as_one_axis(x, indices)
    return torch.ops.aten.index(_joined(x.permute(order), indices, first), [None] * first + [joined])


@lowers("index_put _unsafe_index_put")
def _index_put_one_axis(
    g: Graph, _: Tensor, x: Value, indices: list[Value | None], values: Value, accumulate: bool = False
) -> Value | None:
    index = indices[-1]
    if index is None or _is_mask(index) or any(each is not None for each in indices[:-1]):
        return None
    axis = len(indices) - 1
    before, after = x.dims[:axis], x.dims[axis + 1 :]
    rank = len(before) + index.rank + len(after)
    values = g.cast(g.reshape(values, values.dims[max(values.rank - rank, 0) :]), x.dtype)
    # The shape of the indices is taken from the run, since it may depend on the data.
    shape = g.concat([g.integers(before), g.ops("Shape", [torch.int64], index)[0], g.integers(after)], 0)
    updates = g.transpose(
        g.op("Expand", values, shape), [*range(axis, axis + index.rank), *range(axis), *range(axis + index.rank, rank)]
    )
    order = [axis, *range(axis), *range(axis + 1, x.rank)]
    places = g.op("Unsqueeze", g.cast(index, torch.int64), g.integers([-1]))
    reduction = ("max" if x.dtype == torch.bool else "add") if accumulate else "none"
    result = g.op("ScatterND", g.transpose(x, order), places, updates, reduction=reduction)
    result.count = x.count
    return g.transpose(result, [order.index(each) for each in range(x.rank)])


@decomposes("index_put _unsafe_index_put _index_put_impl")
def _index_put(
    _: Tensor, x: Tensor, indices: list[Any], values: Tensor, accumulate: bool = False, unsafe: bool = False
) -> Tensor:
    mask = indices[0]
    if len(indices) == 1 and _is_mask(mask) and values.numel() == 1:
        value = values.reshape([]).to(x)
        return torch.where(
            mask.bool().reshape(mask.shape + (1,) * (x.dim() - mask.dim())), x + value if accumulate else value, x
        )
    order, joined, first = _as_one_axis(x, indices)
    moved = x.permute(order)
    result = torch.ops.aten.index_put(_joined(moved, indices, first), [None] * first + [joined], values, accumulate)
    return result.reshape(moved.shape).permute([order.index(axis) for axis in range(x.dim())])


@decomposes("index_add")
def _index_add(_: Tensor, x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    terms = source if alpha == 1 else source * alpha
    rows = torch.atleast_1d(x)
    places = [None] * (dim % rows.dim()) + [torch.atleast_1d(index)]
    return torch.ops.aten.index_put(rows, places, terms, True).reshape(x.shape)


@lowers("scatter")
@along_one_axis
def _scatter(g: Graph, _: Tensor, x: Value, dim: int, index: Value, source: Operand, reduce: str = "") -> Value:
    if 0 in index.dims and index.count is None:
        return x
    places = _indices(g, index)
    if not isinstance(source, Value) or source.rank == 0:
        source = g.op("Expand", g.cast(source, x.dtype), g.ops("Shape", [torch.int64], places)[0])
    for axis, extent in enumerate(places.dims if source.shape not in (None, places.shape) else ()):
        source = g.slice(source, axis, 0, extent)
    reduction = _REDUCTIONS.get(reduce, "none")
    if x.dtype == torch.bool:
        reduction = {"add": "max", "mul": "min"}.get(reduction, reduction)
    result = g.op("ScatterElements", x, places, source, axis=dim, reduction=reduction)
    result.count = x.count
    return result


@lowers("scatter_add")
def _scatter_add(g: Graph, *arguments: Any) -> Any:
    return _scatter(g, *arguments, reduce="add")


@lowers("scatter_reduce")
def _scatter_reduce_onto(g: Graph, *arguments: Any, include_self: bool = True) -> Any:
    return _scatter(g, *arguments) if include_self and arguments[-1] != "mean" else None


@decomposes("scatter_reduce")
def _scatter_reduce(
    _: Tensor, x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, include_self: bool = True
) -> Tensor:
    if not include_self:
        low, high = (
            (-math.inf, math.inf) if x.is_floating_point() else (torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max)
        )
        x = x.scatter(dim, index, {"prod": 1, "amax": low, "amin": high}.get(reduce, 0))
    if reduce != "mean":
        return x.scatter_reduce(dim, index, source, reduce)
    counts = torch.full_like(x, include_self, dtype=torch.int64).scatter_add(dim, index, torch.ones_like(index))
    rounding = None if x.is_floating_point() else "floor"
    return torch.div(x.scatter_add(dim, index, source), counts.clamp(min=1), rounding_mode=rounding)


@decomposes("index_reduce")
def _index_reduce(_: Tensor, x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, **options: Any) -> Tensor:
    shape = [-1 if axis == dim % x.dim() else 1 for axis in range(x.dim())]
    return x.scatter_reduce(dim, index.long().reshape(shape).expand(source.shape), source, reduce, **options)


@decomposes("masked_select")
def _masked_select(_: Tensor, x: Tensor, mask: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    return x.flatten()[mask.flatten()]


@decomposes("masked_scatter")
def _masked_scatter(out: Tensor, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    if source.numel() == 0:
        return x.expand(out.shape)
    places = (mask.expand(out.shape).flatten().cumsum(0) - 1).clamp(0, source.numel() - 1)
    return torch.where(mask, source.flatten()[places].reshape(out.shape), x)


@decomposes("put")
def _put(_: Tensor, x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.flatten().index_put([index.flatten()], source.flatten(), accumulate).reshape(x.shape)


@decomposes("nonzero_static")
def _nonzero_static(_: Tensor, x: Tensor, size: int, fill_value: int = -1) -> Tensor:
    places = x.nonzero()
    return torch.cat([places, places.new_full([size, x.dim()], fill_value)])[:size]


@lowers("_pack_padded_sequence")
def _pack(g: Graph, out: Any, x: Value, _: Value, is_batch_first: bool) -> tuple[Value, Value]:
    counts = out[1].cpu()
    steps, rows = (torch.arange(counts[0], device="cpu") < counts[:, None]).nonzero().unbind(1)
    places = rows * x.dims[1] + steps if is_batch_first else steps * x.dims[1] + rows
    return g.op("Gather", g.reshape(x, [x.dims[0] * x.dims[1], *x.dims[2:]]), g.literal(places)), g.literal(counts)


@decomposes("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(
    out: Any,
    weight: Tensor,
    index: Tensor,
    offsets: Tensor,
    _scales_gradients: bool = False,
    mode: int = 0,
    _is_sparse: bool = False,
    factors: Tensor | None = None,
    _includes_end: bool = False,
    padding: int = -1,
) -> tuple[Tensor, None, None, None]:
    rows = weight[index] if factors is None else weight[index] * factors[:, None]
    count = len(out[0])
    bags = torch.searchsorted(offsets, torch.arange(len(index), device=index.device), right=True) - 1
    # Padding goes to a bag of its own, which is dropped.
    bags = torch.where(index == padding, count, bags)
    empty = weight.new_zeros(count + 1, weight.shape[1])
    reduce = ("sum", "mean", "amax")[mode]
    result = empty.scatter_reduce(0, bags[:, None].expand(rows.shape), rows, reduce, include_self=False)
    return result[:count], None, None, None
