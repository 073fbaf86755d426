"""Operators that make tensors, or only move their elements."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from .._graph import Graph, Value
from .elementwise import Operand, truth
from .table import LOWERINGS, TAKES_COMPLEX, decomposes, lowers

_END = 2**63 - 1
_BLANKS = "empty empty_like empty_strided empty_permuted new_empty new_empty_strided"
_ZEROS = "zeros zeros_like new_zeros zero _efficientzerotensor"
_COPIES = "clone alias detach lift_fresh_copy"
TAKES_COMPLEX.update(f"{_BLANKS} {_ZEROS} {_COPIES}".split())


@lowers(_BLANKS)
def _empty(g: Graph, out: Tensor, *_: Any, **__: Any) -> Value:
    blank = g.full(out.shape, 0, out.dtype)
    blank.is_blank = True
    return blank


def _filled(number_among: Callable[[Sequence[Any]], Operand]) -> Callable[..., Value]:
    def lower(g: Graph, out: Tensor, *args: Any, **_: Any) -> Value:
        number = g.cast(number_among(args), out.dtype)
        like = args[0] if isinstance(args[0], Value) else None
        if like is None or like.count is None or like.shape != tuple(out.shape):
            return g.expand(number, out.shape)
        return g.op("Expand", number, g.ops("Shape", [torch.int64], like)[0])

    return lower


lowers(_ZEROS)(_filled(lambda _: 0))
lowers("ones ones_like new_ones")(_filled(lambda _: 1))
lowers("full full_like new_full fill scalar_tensor")(_filled(lambda args: args[-1]))


@lowers("arange")
def _arange(g: Graph, out: Tensor, *bounds: float, **_: Any) -> Value:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    if not out.dtype.is_floating_point or (start == int(start) and step == int(step)):
        return g.literal(torch.arange(len(out), device="cpu") * int(step) + int(start))
    return g.literal(
        (torch.arange(len(out), dtype=torch.float64, device="cpu") * step + start).to(
            torch.promote_types(out.dtype, torch.float32)
        )
    )


@lowers(f"{_COPIES} _to_copy")
def _copy(g: Graph, out: Tensor, x: Value, *_: Any, **__: Any) -> Value:
    return truth(g, x) if out.dtype == torch.bool else x


@lowers("copy")
def _copy_into(g: Graph, out: Tensor, _: Value, source: Operand, *__: Any) -> Value:
    if isinstance(source, Value) and source.rank > out.dim():
        source = g.reshape(source, source.dims[source.rank - out.dim() :])
    value = g.cast(_copy(g, out, source) if isinstance(source, Value) else source, out.dtype)
    value.shape = source.shape if isinstance(source, Value) else ()
    return g.expand(value, out.shape)


@lowers("view.default _unsafe_view _reshape_alias squeeze")
def _view(g: Graph, out: Tensor, x: Value, *_: Any) -> Value:
    return g.reshape(x, out.shape)


@lowers("unsqueeze")
def _unsqueeze(g: Graph, out: Tensor, x: Value, axis: int) -> Value:
    return g.reshape(x, out.shape) if x.count is None else g.op("Unsqueeze", x, g.integers([axis]))


@lowers("expand")
def _expand(g: Graph, out: Tensor, x: Value, *_: Any, **__: Any) -> Value:
    return g.expand(x, out.shape)


@lowers("permute")
def _permute(g: Graph, _: Tensor, x: Value, order: list[int]) -> Value:
    return g.transpose(x, [axis % x.rank for axis in order])


@lowers("transpose t")
def _transpose(g: Graph, _: Tensor, x: Value, first: int = 0, second: int = -1) -> Value:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return g.transpose(x, order)


@lowers("slice")
def _slice(
    g: Graph, out: Tensor, x: Value, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Value:
    if tuple(out.shape) == x.shape and (x.count is None or (not start and end in (None, _END) and step == 1)):
        return x
    return g.slice(x, dim, start or 0, _END if end is None else end, step)


@lowers("select")
def _select(g: Graph, _: Tensor, x: Value, dim: int, index: int) -> Value:
    return g.op("Gather", x, g.integers(index), axis=dim)


@lowers("unbind")
def _unbind(g: Graph, out: list[Tensor], x: Value, dim: int = 0) -> list[Value]:
    return [_select(g, part, x, dim, index) for index, part in enumerate(out)]


@lowers("split split_with_sizes unsafe_split unsafe_split_with_sizes")
def _split(g: Graph, out: list[Tensor], x: Value, _: Any, dim: int = 0) -> list[Value]:
    ends = list(accumulate(part.shape[dim] for part in out))
    return [_slice(g, part, x, dim, end - part.shape[dim], end) for part, end in zip(out, ends, strict=True)]


@lowers("cat")
def _cat(g: Graph, out: Tensor, parts: list[Value], dim: int = 0) -> Value:
    # An empty vector may stand among tensors of any shape.
    kept = [part for part in parts if math.prod(part.dims) > 0 or (part.count is not None and part.rank == out.dim())]
    return g.concat([g.cast(part, out.dtype) for part in kept or parts], dim)


@lowers("flip")
def _flip(g: Graph, _: Tensor, x: Value, axes: list[int]) -> Value:
    for axis in axes if x.rank else []:
        x = g.slice(x, axis, -1, -_END, -1)
    return x


@lowers("roll")
def _roll(g: Graph, out: Tensor, x: Value, shifts: list[int], axes: Sequence[int] = ()) -> Value:
    if not axes:
        return g.reshape(_roll(g, out.flatten(), g.reshape(x, [out.numel()]), shifts, [0]), out.shape)
    for shift, axis in zip(shifts, axes, strict=True):
        cut = -shift % out.shape[axis]
        x = g.concat([g.slice(x, axis, cut, _END), g.slice(x, axis, 0, cut)], axis)
    return x


@lowers("repeat")
def _repeat(g: Graph, out: Tensor, x: Value, repeats: list[int]) -> Value:
    return g.op("Tile", g.reshape(x, (1,) * (out.dim() - x.rank) + x.dims), g.integers(repeats)) if repeats else x


def _padding(mode: str) -> Callable[..., Value]:
    def lower(g: Graph, _: Tensor, x: Value, pads: list[int], value: float = 0) -> Value:
        pads = [*pads, *[0] * (2 * x.rank - len(pads))]
        before, after = pads[-2::-2], pads[::-2]
        filler = g.number(value, x.dtype) if mode == "constant" else None
        padded = g.op("Pad", x, g.integers(max(pad, 0) for pad in before + after), filler, mode=mode) if pads else x
        for axis, (start, end) in enumerate(zip(before, after, strict=True)):
            if min(start, end) < 0:
                padded = g.slice(padded, axis, max(-start, 0), end if end < 0 else _END)
        return padded

    return lower


lowers("constant_pad_nd")(_padding("constant"))
lowers("reflection_pad1d reflection_pad2d reflection_pad3d")(_padding("reflect"))
lowers("replication_pad1d replication_pad2d replication_pad3d")(_padding("edge"))
LOWERINGS["triu"] = lambda g, _, x, diagonal=0: g.op("Trilu", x, g.integers(diagonal), upper=1)
LOWERINGS["tril"] = lambda g, _, x, diagonal=0: g.op("Trilu", x, g.integers(diagonal), upper=0)


def _into_a_view(view: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def decompose(_: Tensor, x: Tensor, source: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = x.clone()
        view(result, *args, **kwargs).copy_(source)
        return result

    return decompose


decomposes("select_scatter")(_into_a_view(torch.ops.aten.select))
decomposes("slice_scatter")(_into_a_view(torch.ops.aten.slice))
decomposes("as_strided_scatter")(_into_a_view(torch.ops.aten.as_strided))
decomposes("diagonal_scatter")(_into_a_view(torch.ops.aten.diagonal))
