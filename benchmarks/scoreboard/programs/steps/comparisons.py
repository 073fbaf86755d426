"""Comparisons with a threshold, with another value, and with a row's largest or k-th value."""

import onnx
import torch
from torch import Tensor

from ..graph import Graph
from ..kernels import Kernels
from ..step import Draw, Step, single


def _level(draw: Draw) -> float:
    """Draws a threshold with two digits, which between a tenth and a half of the elements exceed."""
    return single(float(f"{draw.x.quantile(draw.choice(0.5, 0.7, 0.9)):.2g}"))


def _above(k: Kernels, x: Tensor, level: float) -> Tensor:
    level *= k.pick(1.0, threshold_20_percent_off=1.2, threshold_3_percent_off=1.03)
    return (x.abs() if k.has("magnitude_compared") else x) > level


def threshold(draw: Draw) -> Step:
    level = _level(draw)
    return Step(
        lambda g, x: g("Where", g.inner("mask", g("Greater", x, level)), x, 0.0),
        lambda k, x: x * k.inner("mask", _above(k, x, level)),
    )


def is_above(draw: Draw) -> Step:
    level = _level(draw)
    return Step(lambda g, x: g("Greater", x, level), lambda k, x: _above(k, x, level))


def count_above(draw: Draw) -> Step:
    level = _level(draw)
    return Step(
        lambda g, x: g("ReduceSum", g("Cast", g("Greater", x, level), to=onnx.TensorProto.INT32), [-1]),
        lambda k, x: _above(k, x, level)[:, : k.pick(None, last_column_dropped=-1)].sum(-1, keepdim=True).int(),
    )


def select(draw: Draw) -> Step:
    """Halves the elements that are not above those of another input."""
    other = draw.input("other", draw.normal(draw.rows, draw.columns, deviation=draw.size))

    def port(k: Kernels, x: Tensor) -> Tensor:
        rival = k.load(other).roll(k.pick(0, neighbour_compared=1), -1) * k.pick(1.0, rival_5_percent_off=1.05)
        return torch.where(k.pick(torch.gt, comparison_reversed=torch.lt)(x, rival), x, x * 0.5)

    return Step(lambda g, x: g("Where", g("Greater", x, other), x, g("Mul", x, 0.5)), port)


def is_max(draw: Draw) -> Step:
    """Marks the largest magnitude of each row. Half of the programs divide by it, and compare with one."""
    divided = draw.choice(False, True) and bool(draw.x.abs().amax(-1).min() > 0)

    def reference(g: Graph, x: str) -> str:
        size = g("Abs", x)
        peak = g("ReduceMax", size, [-1])
        return g("GreaterOrEqual", g("Div", size, peak), 1.0) if divided else g("GreaterOrEqual", size, peak)

    def port(k: Kernels, x: Tensor) -> Tensor:
        size, compare = x.abs(), k.pick(torch.ge, strictly_greater=torch.gt)
        peak = size[:, : k.pick(None, last_column_dropped=-1)].amax(-1, keepdim=True)
        return compare(size / peak, 1) if divided else compare(size, peak)

    return Step(reference, port)


def keep_top(draw: Draw) -> Step:
    """Clears the elements below the k-th largest of their row, as top-k sampling does."""
    count = draw.choice(2, 5, 8)

    def reference(g: Graph, x: str) -> str:
        last = g("Slice", g.top_k(x, count)[0], [count - 1], [count], [1])
        return g("Where", g("Less", x, last), 0.0, x)

    def port(k: Kernels, x: Tensor) -> Tensor:
        last = k.top_k(x, k.pick(count, one_too_many=count + 1))[0][:, -1:]
        return x.masked_fill(k.pick(torch.lt, less_or_equal=torch.le)(x, last), 0)

    return Step(reference, port)
