"""Sums of a thousand to a million terms."""

from torch import Tensor

from ..graph import Graph
from ..kernels import Kernels
from ..step import Draw, Step


def _end(k: Kernels, terms: int) -> int:
    return terms - k.pick(0, tail_skipped=terms // 64, short_tail_skipped=terms // 512, last_term_dropped=1)


def wide_product(draw: Draw) -> Step:
    """A feed-forward block whose second product adds up a thousand terms or two."""
    terms, width = draw.choice(1024, 2048), 16
    up, down = draw.projection(terms), draw.normal(terms, width, deviation=terms**-0.5)

    def port(k: Kernels, x: Tensor) -> Tensor:
        end = _end(k, terms)
        return k.matmul(k.matmul(x, k.load(up)).relu()[:, :end], k.load(down)[:end])

    return Step(lambda g, x: g("MatMul", g("Relu", g("MatMul", x, up)), down), port)


def long_pool(draw: Draw) -> Step:
    """Scales each row by the mean of thousands of samples, nearly all of which have one sign."""
    terms = draw.choice(1000, 4000) * 16 // draw.rows * 2
    samples = draw.input("samples", draw.normal(draw.rows, terms, deviation=0.5, mean=1))

    def port(k: Kernels, x: Tensor) -> Tensor:
        return x * k.inner("mean", k.sum(k.load(samples)[:, : _end(k, terms)], divisor=terms))

    return Step(lambda g, x: g("Mul", x, g.inner("mean", g("ReduceMean", samples, [-1]))), port)


def long_mean(draw: Draw) -> Step:
    """Ends a program with one number: the mean squared distance of every element from each of many levels."""
    count = draw.choice(2**14, 2**14, 2**15, 2**16, 2**16, 2**20) // draw.x.numel()
    levels, terms = draw.normal(count, 1, deviation=draw.size), count * draw.x.numel()

    def reference(g: Graph, x: str) -> str:
        difference = g("Sub", g("Reshape", x, [1, -1]), levels)
        return g("ReduceMean", g("Mul", difference, difference))

    def port(k: Kernels, x: Tensor) -> Tensor:
        squares = (x.reshape(1, -1) - k.load(levels)).square().reshape(1, -1)
        return k.sum(squares[:, : _end(k, terms)], divisor=terms)

    return Step(reference, port)
