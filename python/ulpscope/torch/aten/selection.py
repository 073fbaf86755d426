"""Operators that rank, sort, search and count."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._graph import Graph, Value
from .reductions import along_one_axis
from .table import decomposes, lowers


def _scores(g: Graph, x: Value) -> Value:
    return x if x.dtype.is_floating_point else g.cast(x, torch.int64)


def _arg(op: str) -> Callable[..., Any]:
    def lower(g: Graph, out: Tensor, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
        if dim is None:
            return g.reshape(lower(g, out, g.reshape(x, [-1]), 0), out.shape)
        return g.ops(op, [torch.int64], _scores(g, x), axis=dim, keepdims=int(keepdim))[0]

    return lower


def _extreme(name: str) -> Callable[..., Any]:
    def lower(g: Graph, out: Any, x: Value, dim: int, keepdim: bool = False) -> tuple[Value, Value]:
        return g.reduce(f"Reduce{name}", _scores(g, x), [dim], keepdim), _arg(f"Arg{name}")(g, out[1], x, dim, keepdim)

    return along_one_axis(lower)


lowers("argmax")(along_one_axis(_arg("ArgMax")))
lowers("argmin")(along_one_axis(_arg("ArgMin")))
lowers("max.dim")(_extreme("Max"))
lowers("min.dim")(_extreme("Min"))


@lowers("topk")
@along_one_axis
def _topk(g: Graph, _: Any, x: Value, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Value]:
    x = _scores(g, x)
    return g.ops("TopK", [x.dtype, torch.int64], x, g.integers([k]), axis=dim, largest=int(largest), sorted=int(sorted))


@lowers("sort")
@along_one_axis
def _sort(g: Graph, out: Any, x: Value, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    length = x.dims[dim]
    if x.dtype.is_floating_point:
        return _topk(g, out, x, length, dim, descending)
    # Equal integers keep their input order if the sort is stable, and otherwise take the order of this run.
    order = out[1].cpu().reshape(x.dims)
    places = order.sort(dim).values if stable else order.argsort(dim)
    keys = g.op("Add", g.apply("Mul", _scores(g, x), length), g.literal(-places if descending else places))
    keys.shape = x.shape
    indices = _topk(g, out, keys, length, dim, descending)[1]
    return g.op("GatherElements", x, indices, axis=dim), indices


def _at_rank(out: Any, x: Tensor, dim: int, rank: Tensor) -> tuple[Tensor, ...]:
    """Returns the values and indices at `rank` in sorted order. `rank` has an extent of 1 along the axis."""
    return tuple(each.gather(dim, rank).reshape(out[0].shape) for each in x.sort(dim=dim, stable=True))


@decomposes("kthvalue")
def _kthvalue(out: Any, x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    return tuple(
        each.select(dim, k - 1).reshape(out[0].shape) for each in torch.atleast_1d(x).sort(dim=dim, stable=True)
    )


def _median(skips_nans: bool) -> Callable[..., Any]:
    def decompose(out: Any, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        if dim is None:
            return decompose([out], x.flatten(), 0)[0]
        x = torch.atleast_1d(x)
        # NaNs sort last. Unless they are skipped, the first of them is the median.
        numbers = (~x.isnan()).sum(dim, keepdim=True)
        middle = (numbers - 1).clamp(min=0) // 2
        return _at_rank(out, x, dim, middle if skips_nans else torch.where(numbers < x.shape[dim], numbers, middle))

    return decompose


decomposes("median")(_median(False))
decomposes("nanmedian")(_median(True))


@decomposes("mode")
def _mode(out: Any, x: Tensor, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    rows = torch.atleast_1d(x).movedim(dim, -1)
    values = rows.sort(stable=True).values
    # This picks the smallest of the most frequent values, at its last position.
    count = (values.unsqueeze(-1) == values.unsqueeze(-2)).sum(-1)
    rank = count.argmax(-1, keepdim=True) + count.amax(-1, keepdim=True) - 1
    return _at_rank(out, rows, -1, rank)


def _running_extreme(pick: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Any]:
    def scan(x: Tensor, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Hillis and Steele's scan, along the last axis."""
        reach = 1
        while reach < x.shape[-1]:
            x = torch.cat([x[..., :reach], combine(x[..., reach:], x[..., :-reach])], -1)
            reach *= 2
        return x

    def decompose(out: Any, x: Tensor, dim: int) -> tuple[Tensor, ...]:
        rows = torch.atleast_1d(x).movedim(dim, -1)
        best = scan(rows, pick)
        places = torch.arange(rows.shape[-1], device=x.device) * ((rows == best) | rows.isnan())
        return tuple(each.movedim(-1, dim).reshape(x.shape) for each in (best, scan(places, torch.maximum)))

    return decompose


decomposes("cummax")(_running_extreme(torch.maximum))
decomposes("cummin")(_running_extreme(torch.minimum))


@decomposes("searchsorted")
def _searchsorted(
    out: Tensor, bounds: Tensor, x: Any, right: bool = False, side: str | None = None, sorter: Any = None, **_: Any
) -> Tensor:
    x = x.unsqueeze(-1) if isinstance(x, Tensor) else x
    bounds = bounds if bounds.dim() == 1 else bounds.unsqueeze(-2)
    # A NaN comes after every bound.
    return (~(bounds > x) if right or side == "right" else ~(bounds >= x)).sum(-1).reshape(out.shape)


@decomposes("bucketize")
def _bucketize(out: Tensor, x: Any, bounds: Tensor, **options: Any) -> Tensor:
    return _searchsorted(out, bounds, x, **options)


@decomposes("repeat_interleave.Tensor")
def _repeat_interleave(out: Tensor, repeats: Tensor, **_: Any) -> Tensor:
    return torch.searchsorted(repeats.cumsum(0), torch.arange(len(out), device=out.device), right=True)


@decomposes("bincount")
def _bincount(out: Tensor, x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    terms = torch.ones_like(x) if weights is None else weights
    return torch.zeros(out.shape, dtype=out.dtype, device=out.device).index_add(0, x.long(), terms.to(out.dtype))


@decomposes("histc")
def _histc(_: Tensor, x: Tensor, bins: int = 100, min: Any = 0, max: Any = 0) -> Tensor:
    x = x.flatten()
    if min == max:
        min, max = x.min().item(), x.max().item()
        min, max = (min - 1, max + 1) if min == max else (min, max)
    if min == int(min) and max == int(max) and torch.equal(x, x.long().to(x.dtype)):
        # These are indices, such as those of a router, and no rounding moves one to the next bin.
        x, min, max = x.long(), int(min), int(max)
    places = ((x - min) * bins // (max - min)).long().clamp(0, bins - 1)
    return torch.zeros(bins, dtype=torch.int64, device=x.device).index_add(0, places, ((x >= min) & (x <= max)).long())


def _runs(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the first of each run of equal values, the run that each value is in, and the length of each run."""
    is_first = torch.cat([torch.ones_like(values[:1], dtype=torch.bool), values[1:] != values[:-1]])
    starts = is_first.nonzero()[:, 0]
    return values[starts], is_first.cumsum(0) - 1, torch.cat([starts[1:], starts.new_full([1], len(values))]) - starts


@decomposes("_unique2")
def _unique(_: Any, x: Tensor, *__: Any) -> tuple[Tensor, Tensor, Tensor]:
    values, order = x.flatten().sort(stable=True)
    unique, runs, counts = _runs(values)
    return unique, runs.scatter(0, order, runs).reshape(x.shape), counts


@decomposes("_unique")
def _unique_with_no_counts(out: Any, x: Tensor, *_: Any, **__: Any) -> tuple[Tensor, ...]:
    return _unique(out, x)[:2]


@decomposes("unique_consecutive")
def _unique_consecutive(_: Any, x: Tensor, inverse: bool = False, counts: bool = False, dim: Any = None) -> Any:
    if dim is not None and x.dim() > 1:
        raise NotImplementedError
    unique, runs, lengths = _runs(x.flatten())
    return unique, runs.reshape(x.shape), lengths
