"""Steps that subtract nearly equal numbers, and so lose two to four bits."""

import torch
from torch import Tensor

from ..graph import Graph
from ..kernels import Kernels
from ..step import Draw, Step, single


def moments(draw: Draw) -> Step:
    """Normalises rows that have a large mean, with the variance as the mean square less the squared mean."""
    shift, scale, epsilon = draw.choice(1.0, 2.0, 3.0), single(1 / draw.size), single(0.1)

    def reference(g: Graph, x: str) -> str:
        x = g("Add", g("Mul", x, scale), shift)
        mean = g("ReduceMean", x, [-1])
        variance = g.inner("variance", g("Sub", g("ReduceMean", g("Mul", x, x), [-1]), g("Mul", mean, mean)))
        return g("Div", g("Sub", x, mean), g("Sqrt", g("Add", g("Relu", variance), epsilon)))

    def port(k: Kernels, x: Tensor) -> Tensor:
        x = x * scale + shift
        mean = k.mean(x)
        square = k.sum(x * x, divisor=x.shape[1] - k.pick(0, squares_divided_by_one_less=1))
        variance = k.inner("variance", square - mean * k.pick(mean, mean_not_squared=1))
        return (x - mean) / (variance.relu() + k.pick(epsilon, epsilon_halved=epsilon / 2)).sqrt()

    return Step(reference, port)


def guidance(draw: Draw) -> Step:
    """Magnifies the difference of two nearly equal products, as classifier-free guidance does."""
    first, strength = draw.projection(draw.columns), draw.choice(3.0, 7.5)
    second = first + draw.projection(draw.columns, 0.1)

    def reference(g: Graph, x: str) -> str:
        base = g("MatMul", x, first)
        return g("Add", base, g("Mul", g.inner("difference", g("Sub", g("MatMul", x, second), base)), strength))

    def port(k: Kernels, x: Tensor) -> Tensor:
        base, guided = k.matmul(x, k.load(first)), k.matmul(x, k.load(second))
        difference = k.inner("difference", guided - base) * (strength * k.pick(1.0, strength_5_percent_off=1.05))
        return k.pick(base, added_to_guided=guided) + difference

    return Step(reference, port)


def offset(draw: Draw) -> Step:
    """Adds a large offset to each column, and takes the difference of each row and the one before it."""
    offsets = draw.normal(draw.columns, deviation=draw.choice(4, 10) * draw.size)
    previous = torch.arange(draw.rows).roll(1)

    def reference(g: Graph, x: str) -> str:
        shifted = g.inner("shifted", g("Add", x, offsets))
        return g("Sub", shifted, g("Gather", shifted, previous))

    def port(k: Kernels, x: Tensor) -> Tensor:
        shifted = k.inner("shifted", x + k.load(offsets))
        return shifted - shifted.roll(k.pick(1, next_row_subtracted=-1), 0) * k.pick(1.0, leaky_difference=0.99)

    return Step(reference, port)
