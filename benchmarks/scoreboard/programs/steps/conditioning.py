"""Steps that are ill-conditioned in some rows or elements, and well-conditioned in the rest."""

import torch
from torch import Tensor

from ..graph import Graph
from ..kernels import Kernels
from ..step import Draw, Step, single
from .smooth import layer_norm


def constant_rows(draw: Draw) -> Step:
    """Fills the padding with a constant before a layer norm, which then divides by the root of its epsilon alone."""
    padding = draw.input("padding", (torch.arange(draw.rows) >= draw.rows * draw.choice(0.6, 0.85))[:, None])
    fill, norm = single(draw.choice(0.0, 0.1, 1.0, 3.3)), layer_norm(draw)

    def port(k: Kernels, x: Tensor) -> Tensor:
        y = norm.port(k, x.masked_fill(padding, fill))
        return torch.where(padding, y[0] * 0.5, y) if k.has("garbage_in_constant_rows") else y

    return Step(lambda g, x: norm.reference(g, g("Where", padding, fill, x)), port)


def distances(draw: Draw) -> Step:
    """Averages the rows by their distances, from |a|² + |b|² - 2ab. On the diagonal that is the root of a rounding."""
    scale, heat = single(1 / draw.size / draw.columns**0.5), -draw.choice(2.0, 4.0, 8.0)
    least = single(1e-6)

    def reference(g: Graph, x: str) -> str:
        a = g("Mul", x, scale)
        norms, products = g("ReduceSumSquare", a, [-1]), g("MatMul", a, g("Transpose", a))
        squares = g("Sub", g("Add", norms, g("Transpose", norms)), g("Mul", products, 2.0))
        distance = g.inner("distance", g("Sqrt", g("Max", squares, least)))
        return g("MatMul", g("Softmax", g("Mul", distance, heat)), x)

    def port(k: Kernels, x: Tensor) -> Tensor:
        a = x * scale
        norms, products = k.sum(a * a), k.matmul(a, a.T)
        squares = norms + k.pick(norms.T, norms_not_transposed=norms) - 2 * products
        distance = squares.clamp(min=k.pick(least, large_epsilon=0.05)) ** k.pick(0.5, root_dropped=1.0)
        if k.has("diagonal_excluded"):
            distance = distance.fill_diagonal_(1000)
        return k.matmul(k.softmax(k.inner("distance", distance) * heat), x)

    return Step(reference, port)
