"""Masks by length. Positions and lengths stay below 256, so that every format holds them exactly."""

import torch
from torch import Tensor

from ..graph import Graph
from ..kernels import Kernels
from ..step import Draw, Step, single


def _before(k: Kernels, positions: Tensor, lengths: Tensor) -> Tensor:
    return k.pick(torch.lt, less_or_equal=torch.le)(positions, lengths - k.pick(0, one_too_short=1))


def _lengths(draw: Draw) -> tuple[Tensor, Tensor]:
    """Draws the positions of the columns and a length for each row, as integers or as whole numbers in floats."""
    dtype = draw.choice(torch.int64, torch.float32)
    lengths = draw.integers(draw.columns // 3, draw.columns, draw.rows, 1).to(dtype)
    return torch.arange(draw.columns, dtype=dtype), draw.input("lengths", lengths)


def length_mask(draw: Draw) -> Step:
    positions, lengths = _lengths(draw)

    def port(k: Kernels, x: Tensor) -> Tensor:
        return x * k.inner("mask", _before(k, k.load(positions), k.load(lengths)))

    return Step(lambda g, x: g("Where", g.inner("mask", g("Less", positions, lengths)), x, 0.0), port)


def duration_mask(draw: Draw) -> Step:
    """Keeps as many rows as the rounded-up durations add up to, as a speech model does."""
    whole = draw.integers(draw.rows // 8, max(1, draw.rows // 3 - 1), 1, 3) - 1
    durations = draw.input("durations", whole.clamp(min=0) + draw.integers(2, 8, 1, 3) / 10)
    positions = torch.arange(float(draw.rows))[:, None]

    def reference(g: Graph, x: str) -> str:
        length = g.inner("length", g("ReduceSum", g("Ceil", durations), [-1]))
        return g("Mul", x, g("CastLike", g("Less", positions, length), x))

    def port(k: Kernels, x: Tensor) -> Tensor:
        frames = k.pick(torch.ceil, round_for_ceil=torch.round)(k.load(durations))
        return x * _before(k, k.load(positions), k.inner("length", k.sum(frames)))

    return Step(reference, port)


def masked_softmax(draw: Draw) -> Step:
    positions, lengths = _lengths(draw)
    scale, level = single(1 / draw.size), draw.choice(-1e4, -torch.inf)

    def reference(g: Graph, x: str) -> str:
        return g("Softmax", g("Where", g("Less", positions, lengths), g("Mul", x, scale), level))

    def port(k: Kernels, x: Tensor) -> Tensor:
        mask = _before(k, k.load(positions), k.load(lengths))
        if k.has("masked_after_softmax"):
            return k.softmax(x * scale) * mask
        return k.softmax(torch.where(mask, x * scale, k.pick(level, weak_mask=-8.0)))

    return Step(reference, port)


def masked_mean(draw: Draw) -> Step:
    """Subtracts from each row the mean of its elements up to its length."""
    positions, lengths = _lengths(draw)

    def reference(g: Graph, x: str) -> str:
        total = g("ReduceSum", g("Where", g("Less", positions, lengths), x, 0.0), [-1])
        return g("Sub", x, g.inner("mean", g("Div", total, g("CastLike", lengths, x))))

    def port(k: Kernels, x: Tensor) -> Tensor:
        total = k.sum(x * _before(k, k.load(positions), k.load(lengths)))
        return x - k.inner("mean", total / k.pick(k.load(lengths), divided_by_width=x.shape[1]))

    return Step(reference, port)
