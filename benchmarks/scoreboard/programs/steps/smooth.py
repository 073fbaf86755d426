"""Steps whose result is a well-conditioned, continuous function of their input."""

import torch
from torch import Tensor

from ..graph import Graph
from ..kernels import Kernels
from ..step import Draw, Step, single

F = torch.nn.functional
WIDTHS = (16, 24, 32, 40, 48)


def linear(draw: Draw) -> Step:
    width = draw.choice(*WIDTHS)
    weight, bias = draw.projection(width), draw.normal(width, deviation=0.2)
    gemm = draw.choice(False, True)

    def reference(g: Graph, x: str) -> str:
        return g("Gemm", x, weight, bias) if gemm else g("Add", g("MatMul", x, weight), bias)

    def port(k: Kernels, x: Tensor) -> Tensor:
        end = k.pick(None, last_term_dropped=-1)
        x, w, b = x[:, :end], k.load(weight)[:end], k.load(bias) * k.pick(1, bias_dropped=0, bias_doubled=2)
        return k.matmul(x, w) + b if k.style.textbook else torch.addmm(b, x, w)

    return Step(reference, port)


def layer_norm(draw: Draw) -> Step:
    width, epsilon = draw.columns, single(1e-5)
    gain, bias = draw.normal(width, deviation=0.2, mean=1), draw.normal(width, deviation=0.1)
    one_node = draw.choice(False, True)

    def reference(g: Graph, x: str) -> str:
        if one_node:
            return g("LayerNormalization", x, gain, bias, epsilon=epsilon)
        centred = g("Sub", x, g("ReduceMean", x, [-1]))
        deviation = g("Sqrt", g("Add", g("ReduceMean", g("Pow", centred, 2.0), [-1]), epsilon))
        return g("Add", g("Mul", g("Div", centred, deviation), gain), bias)

    def port(k: Kernels, x: Tensor) -> Tensor:
        added, count = k.pick(epsilon, large_epsilon=1e-3), k.pick(width, unbiased_variance=width - 1)
        uncentred = k.has("mean_not_subtracted")
        if not (k.style.textbook or uncentred or count != width):
            return F.layer_norm(x, (width,), k.load(gain), k.load(bias), added)
        centred = x if uncentred else x - k.mean(x)
        variance = k.sum(k.widen(centred).square(), divisor=count)
        return centred * (variance + added).rsqrt().to(x.dtype) * k.load(gain) + k.load(bias)

    return Step(reference, port)


def rms_norm(draw: Draw) -> Step:
    width, epsilon = draw.columns, single(1e-6)
    gain = draw.normal(width, deviation=0.2, mean=1)
    one_node = draw.choice(False, True)

    def reference(g: Graph, x: str) -> str:
        if one_node:
            return g("RMSNormalization", x, gain, epsilon=epsilon)
        root = g("Sqrt", g("Add", g("ReduceMean", g("Mul", x, x), [-1]), epsilon))
        return g("Mul", g("Div", x, root), gain)

    def port(k: Kernels, x: Tensor) -> Tensor:
        added, end = k.pick(epsilon, large_epsilon=1e-3), k.pick(None, last_square_dropped=-1)
        scale = k.load(gain) + k.pick(0, one_added_to_gain=1)
        if not (k.style.textbook or end):
            return F.rms_norm(x, (width,), scale, added)
        wide = k.widen(x)
        return (wide * (k.sum(wide[:, :end].square(), divisor=width) + added).rsqrt()).to(x.dtype) * scale

    return Step(reference, port)


def softmax(draw: Draw) -> Step:
    scale = single(draw.choice(0.5, 1, 2) / draw.size)

    def port(k: Kernels, x: Tensor) -> Tensor:
        scores = x * (scale * k.pick(1.0, wrong_temperature=1.05))
        if k.has("wrong_axis"):
            return k.softmax(scores.T).T
        p = k.softmax(scores)
        return p / k.sum(p[:, :-1]) if k.has("last_term_dropped") else p

    return Step(lambda g, x: g("Softmax", g("Mul", x, scale)), port)


def log_softmax(draw: Draw) -> Step:
    def port(k: Kernels, x: Tensor) -> Tensor:
        if k.has("last_term_dropped"):
            return x - x[:, :-1].logsumexp(-1, keepdim=True)
        return x.log_softmax(k.pick(-1, wrong_axis=0))

    return Step(lambda g, x: g("LogSoftmax", x), port)


def gelu(draw: Draw) -> Step:
    def port(k: Kernels, x: Tensor) -> Tensor:
        if k.has("sigmoid_approximation"):
            return x * (1.702 * x).sigmoid()
        if k.has("tanh_approximation"):
            return F.gelu(x, approximate="tanh")
        return 0.5 * x * (1 + (x * 0.5**0.5).erf()) if k.style.textbook else F.gelu(x)

    return Step(lambda g, x: g("Gelu", x), port)


def silu(draw: Draw) -> Step:
    def port(k: Kernels, x: Tensor) -> Tensor:
        if k.has("hard_swish"):
            return F.hardswish(x)
        return x * x.sigmoid() if k.style.textbook else F.silu(x)

    return Step(lambda g, x: g("Mul", x, g("Sigmoid", x)), port)


def relu(draw: Draw) -> Step:
    return Step(lambda g, x: g("Relu", x), lambda k, x: F.leaky_relu(x, 0.01) if k.has("leaky") else x.relu())


def tanh(draw: Draw) -> Step:
    scale = single(1 / draw.size)
    return Step(
        lambda g, x: g("Tanh", g("Mul", x, scale)), lambda k, x: k.pick(torch.tanh, clamp=F.hardtanh)(x * scale)
    )


def affine(draw: Draw) -> Step:
    gain = draw.normal(draw.columns, deviation=0.3 / draw.size, mean=1 / draw.size)
    shift = draw.normal(draw.columns, deviation=0.3)

    def port(k: Kernels, x: Tensor) -> Tensor:
        if k.has("shift_before_gain"):
            return (x + k.load(shift)) * k.load(gain)
        return x * k.load(gain) + k.load(shift)

    return Step(lambda g, x: g("Add", g("Mul", x, gain), shift), port)


def gate(draw: Draw) -> Step:
    other = draw.input("gate", draw.normal(draw.rows, draw.columns))

    def port(k: Kernels, x: Tensor) -> Tensor:
        return x * (k.load(other) * k.pick(1, gate_negated=-1)).sigmoid()

    return Step(lambda g, x: g("Mul", x, g("Sigmoid", other)), port)


def residual(draw: Draw) -> Step:
    """Adds a projection of the input to the earliest value of the same shape."""
    source = next(index for index, value in enumerate(draw.earlier) if value.shape == draw.x.shape)
    weight = draw.projection(draw.columns, 0.5)

    def port(k: Kernels, x: Tensor) -> Tensor:
        skipped = k.load(k.earlier[source]) * k.pick(1, residual_dropped=0, residual_doubled=2)
        return skipped + k.matmul(x, k.load(weight))

    return Step(lambda g, x: g("Add", g.earlier[source], g("MatMul", x, weight)), port)


def centre(draw: Draw) -> Step:
    """Subtracts from each column its mean over the rows."""

    def port(k: Kernels, x: Tensor) -> Tensor:
        if k.has("wrong_axis"):
            return x - k.mean(x)
        return x - k.sum(x[: k.pick(None, last_row_dropped=-1)], 0, len(x))

    return Step(lambda g, x: g("Sub", x, g("ReduceMean", x, [0])), port)
