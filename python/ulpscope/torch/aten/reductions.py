"""Sums and the like along axes."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from .._graph import Graph, Value
from .elementwise import truth
from .table import decomposes, lowers

Axes = list[int] | int | None


def _axes(x: Value, dim: Axes) -> list[int]:
    """Returns non-negative axes. None and an empty list both mean all axes."""
    axes = [dim] if isinstance(dim, int) else dim
    return [axis % x.rank for axis in axes] if axes and x.rank else list(range(x.rank))


def along_one_axis(lowering: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch lets a scalar have the axis 0, which ONNX does not."""

    @wraps(lowering)
    def lower(g: Graph, out: Any, x: Value, *args: Any, **kwargs: Any) -> Any:
        if x.rank > 0:
            return lowering(g, out, x, *args, **kwargs)
        made = lowering(g, out, g.reshape(x, [1]), *args, **kwargs)
        if isinstance(made, Value):
            return g.reshape(made, out.shape)
        return [g.reshape(value, tensor.shape) for value, tensor in zip(made, out, strict=True)]

    return lower


def _reduction(op: str) -> Callable[..., Value]:
    def lower(g: Graph, out: Tensor, x: Value, dim: Axes = None, keepdim: bool = False, dtype: Any = None) -> Value:
        operand = g.cast(x, torch.int64 if out.dtype == torch.bool else out.dtype)
        return g.reduce(op, operand, _axes(x, dim), keepdim)

    return lower


lowers("sum")(_reduction("ReduceSum"))
lowers("mean")(_reduction("ReduceMean"))
lowers("prod")(_reduction("ReduceProd"))
lowers("logsumexp")(_reduction("ReduceLogSumExp"))
lowers("amax max.default")(_reduction("ReduceMax"))
lowers("amin min.default")(_reduction("ReduceMin"))


def _quantifier(op: str, of_nothing: bool) -> Callable[..., Value]:
    def lower(g: Graph, out: Tensor, x: Value, dim: Axes = None, keepdim: bool = False) -> Value:
        if 0 in x.dims and x.count is None:
            return g.full(out.shape, of_nothing, torch.bool)
        return g.reduce(op, truth(g, x), [] if dim == [] else _axes(x, dim), keepdim)

    return lower


lowers("any")(_quantifier("ReduceMax", False))
lowers("all")(_quantifier("ReduceMin", True))


def moments(g: Graph, x: Value, axes: list[int], keeps: bool = True) -> tuple[Value, Value]:
    """Returns the mean and the biased variance."""
    mean = g.reduce("ReduceMean", x, axes)
    variance = g.reduce("ReduceMean", g.apply("Pow", g.op("Sub", x, mean), 2), axes, keeps)
    return mean if keeps else g.reduce("ReduceMean", x, axes, False), variance


@lowers("var_mean.correction")
def _var_mean(
    g: Graph, _: Any, x: Value, dim: Axes = None, correction: float | None = None, keepdim: bool = False
) -> tuple[Value, Value]:
    axes = _axes(x, dim)
    count = math.prod(x.dims[axis] for axis in axes)
    freedom = count - (1 if correction is None else correction)
    mean, variance = moments(g, x, axes, keepdim)
    return variance if freedom == count else g.apply(
        "Mul", variance, count / freedom if freedom > 0 else math.inf
    ), mean


@lowers("var.correction")
def _var(g: Graph, *args: Any, **kwargs: Any) -> Value:
    return _var_mean(g, *args, **kwargs)[0]


@lowers("linalg_vector_norm")
def _norm(
    g: Graph, out: Tensor, x: Value, order: float = 2, dim: Axes = None, keepdim: bool = False, dtype: Any = None
) -> Value | None:
    if order not in (1, 2):
        return None
    return g.reduce(f"ReduceL{order:.0f}", g.cast(x, out.dtype), _axes(x, dim), keepdim) if x.rank else g.op("Abs", x)


def _running(op: str) -> Callable[..., Any]:
    return along_one_axis(lambda g, out, x, dim, dtype=None: g.op(op, g.cast(x, out.dtype), g.integers(dim)))


lowers("cumsum")(_running("CumSum"))
lowers("cumprod")(_running("CumProd"))
lowers("logcumsumexp _logcumsumexp")(along_one_axis(lambda g, _, x, dim: g.op("LogCumSumExp", x, axis=dim)))
lowers("_softmax")(along_one_axis(lambda g, _, x, dim, __: g.op("Softmax", x, axis=dim)))
lowers("_log_softmax")(along_one_axis(lambda g, _, x, dim, __: g.op("LogSoftmax", x, axis=dim)))


@lowers("_safe_softmax")
@along_one_axis
def _safe_softmax(g: Graph, out: Tensor, x: Value, dim: int, dtype: Any = None) -> Value:
    """A row whose scores are all masked gives zeros."""
    is_masked = g.test("IsInf", g.reduce("ReduceMax", x, [dim]), detect_positive=0)
    return g.where(is_masked, 0, g.op("Softmax", g.cast(x, out.dtype), axis=dim))


@decomposes("_cdist_forward")
def _cdist(_: Tensor, a: Tensor, b: Tensor, p: float, *__: Any) -> Tensor:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)


@decomposes("_pdist_forward")
def _pdist(_: Tensor, x: Tensor, p: float = 2) -> Tensor:
    first, second = torch.triu_indices(len(x), len(x), 1, device=x.device)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)
