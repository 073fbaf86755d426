"""Scatters that add many terms to one row."""

import torch
from torch import Tensor

from ..graph import Graph
from ..kernels import Kernels
from ..step import Draw, Step


def _scatter(k: Kernels, base: Tensor, rows: Tensor, terms: Tensor) -> Tensor:
    if k.has("overwritten"):
        last = torch.full((len(base),), -1).scatter_reduce(0, rows, torch.arange(len(rows)), "amax")
        return torch.where(last[:, None] >= 0, terms[last], base)
    if k.has("first_term_doubled"):
        rows, terms = torch.cat([rows[:1], rows]), torch.cat([terms[:1], terms])
    end = k.pick(None, last_term_dropped=-1, tail_skipped=-max(2, len(rows) // 32))
    return k.index_add(base, rows[:end], terms[:end])


def messages(draw: Draw) -> Step:
    """Sums weighted rows along the edges of a graph, with up to about 128 edges into one row."""
    degree = draw.choice(4, 16, 16, 128)
    targets = 8 if degree > 16 else draw.rows
    sources = draw.input("sources", draw.integers(0, draw.rows - 1, degree * targets))
    rows = draw.input("targets", draw.integers(0, targets - 1, degree * targets))
    weights = draw.normal(degree * targets, 1, deviation=degree**-0.5)
    zeros = torch.zeros(targets, draw.columns)

    def reference(g: Graph, x: str) -> str:
        terms = g("Mul", g("Gather", x, sources), weights)
        return g("ScatterND", zeros, g("Unsqueeze", rows, [1]), terms, reduction="add")

    return Step(reference, lambda k, x: _scatter(k, k.load(zeros), rows, x[sources] * k.load(weights)))


def segment_mean(draw: Draw) -> Step:
    """Subtracts from each row the mean of its segment. The counts are whole numbers that are summed in floats."""
    count = draw.choice(2, 4)
    segments = draw.input("segments", (draw.integers(0, 5 * count, draw.rows) % count).sort().values)
    zeros, ones, shape = torch.zeros(count, draw.columns), torch.ones(draw.rows, draw.columns), list(draw.x.shape)

    def reference(g: Graph, x: str) -> str:
        places = g("Expand", g("Unsqueeze", segments, [1]), shape)
        sums = g.inner("sums", g("ScatterElements", zeros, places, x, reduction="add"))
        counts = g("Max", g("ScatterElements", zeros, places, ones, reduction="add"), 1.0)
        return g("Sub", x, g("Gather", g("Div", sums, counts), segments))

    def port(k: Kernels, x: Tensor) -> Tensor:
        sums = k.inner("sums", _scatter(k, k.load(zeros), segments, x))
        counts = k.index_add(k.load(zeros), segments, k.load(ones)).clamp(min=1) + k.pick(0, count_off_by_one=1)
        return x - (sums / counts)[segments]

    return Step(reference, port)
