"""Rounding to a grid: fake quantisation, floor, and integer codes."""

import math

import onnx
import torch
from torch import Tensor

from ..graph import Graph
from ..kernels import Kernels
from ..step import Draw, Step, single


def _codes(k: Kernels, scaled: Tensor, top: int) -> Tensor:
    rounded = k.pick(torch.round, floor_for_round=torch.floor, truncation_for_round=torch.trunc)(scaled)
    return rounded.clamp(k.pick(-top, negatives_clipped=0), k.pick(top, range_halved=top // 2))


def _static_scale(draw: Draw, top: int) -> float:
    """Calibrates on the very input, and lets the largest elements saturate."""
    return single(0.93 * float(draw.x.abs().max()) / top)


def quantise(draw: Draw) -> Step:
    """Fake quantisation to 8, 6 or 4 bits with one static scale, in elementary operators."""
    top = draw.choice(127, 127, 31, 7)
    scale = _static_scale(draw, top)

    def reference(g: Graph, x: str) -> str:
        return g("Mul", g.inner("codes", g("Clip", g("Round", g("Div", x, scale)), -float(top), float(top))), scale)

    def port(k: Kernels, x: Tensor) -> Tensor:
        step = scale * k.pick(1.0, scale_of_one_more_code=top / (top + 1))
        return k.inner("codes", _codes(k, x * (1 / step) if k.style.reordered else x / step, top)) * step

    return Step(reference, port)


def quantise_linear(draw: Draw) -> Step:
    """Fake quantisation as a QuantizeLinear and a DequantizeLinear, whose ports find the codes in f32."""
    scale, zero = _static_scale(draw, 127), torch.tensor(0, dtype=torch.int8)

    def port(k: Kernels, x: Tensor) -> Tensor:
        codes = k.pick(torch.round, floor_for_round=torch.floor)(k.widen(x) / scale).clamp(-128, 127)
        return ((codes - k.pick(0, zero_point_off_by_one=1)) * scale).to(x.dtype)

    return Step(lambda g, x: g("DequantizeLinear", g("QuantizeLinear", x, scale, zero), scale, zero), port)


def quantise_rows(draw: Draw) -> Step:
    """Fake quantisation with a scale from each row's largest magnitude."""
    top, least = draw.choice(127, 127, 7), single(1e-2 * draw.size)

    def reference(g: Graph, x: str) -> str:
        scale = g("Div", g("Max", g("ReduceMax", g("Abs", x), [-1]), least), float(top))
        return g("Mul", g.inner("codes", g("Clip", g("Round", g("Div", x, scale)), -float(top), float(top))), scale)

    def port(k: Kernels, x: Tensor) -> Tensor:
        peak = x.abs().amax(k.pick((1,), one_scale_for_all_rows=(0, 1)), keepdim=True)
        scale = peak.clamp(min=least) / k.pick(top, scale_of_one_more_code=top + 1)
        return k.inner("codes", _codes(k, x / scale, top)) * scale

    return Step(reference, port)


def floor(draw: Draw) -> Step:
    """Rounds down to a grid whose step is a power of two."""
    cells = 2.0 ** round(math.log2(draw.choice(2, 4, 8) / draw.size))

    def port(k: Kernels, x: Tensor) -> Tensor:
        return k.pick(torch.floor, round_for_floor=torch.round, truncation_for_floor=torch.trunc)(x * cells) / cells

    return Step(lambda g, x: g("Div", g("Floor", g("Mul", x, cells)), cells), port)


def to_codes(draw: Draw) -> Step:
    top = draw.choice(127, 7)
    scale = _static_scale(draw, top)

    def reference(g: Graph, x: str) -> str:
        return g("Cast", g("Clip", g("Round", g("Div", x, scale)), -float(top), float(top)), to=onnx.TensorProto.INT32)

    return Step(reference, lambda k, x: _codes(k, x / scale, top).int())
