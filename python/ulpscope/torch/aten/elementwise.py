"""Operators that compute each element by itself."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._graph import Graph, Value
from .table import LOWERINGS, decomposes, lowers

Operand = Value | float


def common_type(*operands: Operand) -> Any:
    """Promotes by PyTorch's rules, in which numbers and tensors with no axes count less than other tensors."""
    first, second = (
        torch.empty((1,) * min(x.rank, 1), dtype=x.dtype, device="meta") if isinstance(x, Value) else x
        for x in operands
    )
    return torch.result_type(first, second)


def _unary(op: str, **attributes: Any) -> Callable[..., Value]:
    return lambda g, out, x: g.op(op, g.cast(x, out.dtype), **attributes)


def _step(op: str) -> Callable[..., Value]:
    return lambda g, _, x: g.op(op, x) if x.dtype.is_floating_point else x


def _comparison(op: str) -> Callable[..., Value]:
    def lower(g: Graph, _: Tensor, a: Value, b: Operand) -> Value:
        dtype = a.dtype if isinstance(b, Value) and a.dtype == b.dtype else common_type(a, b)
        # A number may lie outside a narrow integer type, and booleans have no order in ONNX.
        dtype = dtype if dtype.is_floating_point else torch.int64
        if not isinstance(b, Value) and dtype.is_floating_point:
            b = torch.tensor(b, dtype=dtype, device="cpu").item()
        return g.test(op, g.cast(a, dtype), g.cast(b, dtype))

    return lower


def _binary(op: str, on_booleans: str = "") -> Callable[..., Value]:
    def lower(g: Graph, out: Tensor, a: Operand, b: Operand) -> Value:
        return g.op(on_booleans if out.dtype == torch.bool else op, g.cast(a, out.dtype), g.cast(b, out.dtype))

    return lower


def _shift(direction: str) -> Callable[..., Value]:
    return lambda g, out, a, b: g.op("BitShift", g.cast(a, out.dtype), g.cast(b, out.dtype), direction=direction)


_SAME_NAMES = "Abs Neg Sqrt Exp Expm1 Log Log1p Erf Tanh Sigmoid Reciprocal Mish"
_TRIGONOMETRY = "Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh"
LOWERINGS.update({op.lower(): _unary(op) for op in f"{_SAME_NAMES} {_TRIGONOMETRY}".split()})
LOWERINGS.update(
    {
        "hardswish": _unary("HardSwish"),
        "hardsigmoid": _unary("HardSigmoid", alpha=1 / 6, beta=0.5),
        "floor": _step("Floor"),
        "ceil": _step("Ceil"),
        "round.default": _step("Round"),
        "eq": _comparison("Equal"),
        "ge": _comparison("GreaterOrEqual"),
        "gt": _comparison("Greater"),
        "le": _comparison("LessOrEqual"),
        "lt": _comparison("Less"),
        "mul": _binary("Mul", "And"),
        "maximum": _binary("Max", "Or"),
        "minimum": _binary("Min", "And"),
        "bitwise_and": _binary("BitwiseAnd", "And"),
        "bitwise_or": _binary("BitwiseOr", "Or"),
        "bitwise_xor": _binary("BitwiseXor", "Xor"),
        **dict.fromkeys(["bitwise_left_shift", "__lshift__"], _shift("LEFT")),
        **dict.fromkeys(["bitwise_right_shift", "__rshift__"], _shift("RIGHT")),
    }
)
LOWERINGS["logical_not"] = lambda g, _, x: g.op("Not", truth(g, x))
LOWERINGS["bitwise_not"] = lambda g, out, x: g.op("Not" if out.dtype == torch.bool else "BitwiseNot", x)
LOWERINGS["ne"] = lambda g, *arguments: g.op("Not", _comparison("Equal")(g, *arguments))
LOWERINGS["logical_and"] = lambda g, _, a, b: g.op("And", truth(g, a), truth(g, b))
LOWERINGS["logical_or"] = lambda g, _, a, b: g.op("Or", truth(g, a), truth(g, b))
LOWERINGS["logical_xor"] = lambda g, _, a, b: g.op("Xor", truth(g, a), truth(g, b))
LOWERINGS["isnan"] = lambda g, _, x: g.test("IsNaN", x if x.dtype.is_floating_point else g.cast(x, torch.float32))
LOWERINGS["isinf"] = lambda g, _, x: g.test("IsInf", x if x.dtype.is_floating_point else g.cast(x, torch.float32))
LOWERINGS["rsqrt"] = lambda g, out, x: g.op("Reciprocal", g.op("Sqrt", g.cast(x, out.dtype)))
LOWERINGS["log2"] = lambda g, out, x: g.apply("Div", g.op("Log", g.cast(x, out.dtype)), math.log(2))
LOWERINGS["log10"] = lambda g, out, x: g.apply("Div", g.op("Log", g.cast(x, out.dtype)), math.log(10))
LOWERINGS["exp2"] = lambda g, out, x: g.op("Pow", g.number(2, out.dtype), g.cast(x, out.dtype))
LOWERINGS["erfc"] = lambda g, out, x: g.op("Sub", g.number(1, out.dtype), g.op("Erf", g.cast(x, out.dtype)))
LOWERINGS["relu"] = lambda g, _, x: g.op("Relu", x) if x.dtype.is_floating_point else g.apply("Max", x, 0)
LOWERINGS["silu"] = lambda g, _, x: g.op("Mul", x, g.op("Sigmoid", x))
LOWERINGS["gelu"] = lambda g, _, x, approximate="none": g.op("Gelu", x, approximate=approximate)
LOWERINGS["leaky_relu"] = lambda g, _, x, slope=0.01: g.op("LeakyRelu", x, alpha=float(slope))
LOWERINGS["_prelu_kernel"] = lambda g, _, x, weight: g.op("PRelu", x, weight)


def truth(g: Graph, x: Value) -> Value:
    """Converts to bool. A float is compared with zero and not cast, so that a value near zero counts as a choice."""
    return g.op("Not", g.test("Equal", x, g.number(0, x.dtype))) if x.dtype.is_floating_point else g.cast(x, torch.bool)


def _scaled(g: Graph, x: Operand, alpha: float, dtype: Any) -> Value:
    if alpha == 1:
        return g.cast(x, dtype)
    if not isinstance(x, Value):
        return g.number(x * alpha, dtype)
    return g.apply("And" if dtype == torch.bool else "Mul", g.cast(x, dtype), alpha)


@lowers("add")
def _add(g: Graph, out: Tensor, a: Operand, b: Operand, alpha: float = 1) -> Value:
    return g.op("Or" if out.dtype == torch.bool else "Add", g.cast(a, out.dtype), _scaled(g, b, alpha, out.dtype))


@lowers("sub")
def _sub(g: Graph, out: Tensor, a: Operand, b: Operand, alpha: float = 1) -> Value:
    return g.op("Sub", g.cast(a, out.dtype), _scaled(g, b, alpha, out.dtype))


@lowers("rsub")
def _rsub(g: Graph, out: Tensor, a: Operand, b: Operand, alpha: float = 1) -> Value:
    return _sub(g, out, b, a, alpha)


@lowers("trunc")
def _trunc(g: Graph, _: Tensor, x: Value) -> Value:
    if not x.dtype.is_floating_point:
        return x
    return g.where(g.test("Less", x, g.number(0, x.dtype)), g.op("Ceil", x), g.op("Floor", x))


@lowers("div")
def _div(g: Graph, out: Tensor, a: Operand, b: Operand, rounding_mode: str | None = None) -> Value:
    a, b = g.cast(a, out.dtype), g.cast(b, out.dtype)
    if rounding_mode == "floor" and not out.dtype.is_floating_point:
        a = g.op("Sub", a, g.op("Mod", a, b))
    quotient = g.op("Div", a, b)
    if rounding_mode is None or not out.dtype.is_floating_point:
        return quotient
    return g.op("Floor", quotient) if rounding_mode == "floor" else _trunc(g, out, quotient)


@lowers("floor_divide")
def _floor_divide(g: Graph, out: Tensor, a: Operand, b: Operand) -> Value:
    return _div(g, out, a, b, "floor")


@lowers("fmod")
def _fmod(g: Graph, out: Tensor, a: Operand, b: Operand) -> Value:
    return g.op("Mod", g.cast(a, out.dtype), g.cast(b, out.dtype), fmod=1)


@lowers("remainder")
def _remainder(g: Graph, out: Tensor, a: Operand, b: Operand) -> Value:
    a, b = g.cast(a, out.dtype), g.cast(b, out.dtype)
    if not out.dtype.is_floating_point:
        return g.op("Mod", a, b)
    left = g.op("Mod", a, b, fmod=1)
    has_other_sign = g.test("Less", g.op("Mul", left, g.op("Sign", b)), g.number(0, out.dtype))
    return g.where(has_other_sign, g.op("Add", left, b), left)


@lowers("pow")
def _pow(g: Graph, out: Tensor, base: Operand, exponent: Operand) -> Value:
    if exponent == 0.5:
        return g.op("Sqrt", g.cast(base, out.dtype))
    return g.op("Pow", g.cast(base, out.dtype), g.cast(exponent, out.dtype))


@lowers("sign sgn")
def _sign(g: Graph, _: Tensor, x: Value) -> Value:
    if not x.dtype.is_floating_point:
        return x if x.dtype == torch.bool else g.op("Sign", x)
    return g.where(g.test("IsNaN", x), 0, g.op("Sign", x))


@lowers("where")
def _where(g: Graph, out: Tensor, condition: Value, chosen: Operand, other: Operand) -> Value:
    return g.where(g.cast(condition, torch.bool), g.cast(chosen, out.dtype), g.cast(other, out.dtype))


@lowers("masked_fill")
def _masked_fill(g: Graph, out: Tensor, x: Value, mask: Value, value: Operand) -> Value:
    return _where(g, out, mask, value, x)


@lowers("clamp clamp_min")
def _clamp(g: Graph, out: Tensor, x: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    x = g.cast(x, out.dtype)
    low, high = (None if bound is None else g.cast(bound, out.dtype) for bound in (min, max))
    if not isinstance(min, Value) and not isinstance(max, Value):
        return g.op("Clip", x, low, high)
    x = x if low is None else g.op("Max", x, low)
    return x if high is None else g.op("Min", x, high)


@lowers("clamp_max")
def _clamp_max(g: Graph, out: Tensor, x: Value, bound: Operand) -> Value:
    return _clamp(g, out, x, None, bound)


@lowers("hardtanh")
def _hardtanh(g: Graph, out: Tensor, x: Value, low: float = -1, high: float = 1) -> Value:
    return _clamp(g, out, x, low, high)


@lowers("softplus")
def _softplus(g: Graph, _: Tensor, x: Value, beta: float = 1, threshold: float = 20) -> Value | None:
    # Past a threshold of 20, the softplus is x to 1 part in 1e10.
    if threshold < 20 or x.dtype == torch.float64:
        return None
    return g.op("Softplus", x) if beta == 1 else g.apply("Div", g.op("Softplus", g.apply("Mul", x, beta)), beta)


@lowers("elu")
def _elu(g: Graph, _: Tensor, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value | None:
    if input_scale != 1:
        return None
    return g.op("Elu", x, alpha=float(alpha)) if scale == 1 else g.op("Selu", x, alpha=float(alpha), gamma=float(scale))


@decomposes("signbit")
def _signbit(_: Tensor, x: Tensor) -> Tensor:
    return (x < 0) | (x.reciprocal() == -math.inf) if x.is_floating_point() else x < 0


@decomposes("atan2")
def _atan2(out: Tensor, y: Tensor, x: Tensor) -> Tensor:
    y, x = y.to(out.dtype), x.to(out.dtype)
    angle = torch.where(y == 0, y, torch.atan(y / x))
    half_turn = torch.full((), math.pi, dtype=out.dtype, device=out.device)
    return torch.where(x.signbit(), torch.where(y.signbit(), angle - half_turn, angle + half_turn), angle)


@decomposes("hypot")
def _hypot(out: Tensor, a: Tensor, b: Tensor) -> Tensor:
    sides = torch.stack(torch.broadcast_tensors(a.to(out.dtype), b.to(out.dtype)))
    # An infinite side wins over a NaN.
    return torch.where(sides.isinf().any(0), math.inf, torch.linalg.vector_norm(sides, dim=0))


@decomposes("fmax")
def _fmax(_: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return torch.where(a.isnan(), b, torch.where(b.isnan(), a, torch.maximum(a, b)))


@decomposes("fmin")
def _fmin(_: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return torch.where(a.isnan(), b, torch.where(b.isnan(), a, torch.minimum(a, b)))


@decomposes("angle")
def _angle(out: Tensor, x: Tensor) -> Tensor:
    return torch.where(x.isnan(), x, (x < 0).to(out.dtype) * math.pi)


@decomposes("log_sigmoid_forward")
def _log_sigmoid(_: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    buffer = torch.exp(-x.abs())
    return x.clamp(max=0) - buffer.log1p(), buffer


def _fake_quantised(x: Tensor, scale: Any, zero_point: Any, low: int, high: int) -> tuple[Tensor, Tensor]:
    """Returns the quantised values, and the mask of the elements that were not clamped."""
    codes = (x / scale).round() + zero_point
    return (codes.clamp(low, high) - zero_point) * scale, (codes >= low) & (codes <= high)


decomposes("fake_quantize_per_tensor_affine_cachemask")(lambda _, *arguments: _fake_quantised(*arguments))


@decomposes("_fake_quantize_per_tensor_affine_cachemask_tensor_qparams")
def _fake_quantise_if(_: Any, x: Tensor, scale: Tensor, zero_point: Tensor, is_on: Tensor, *bounds: int) -> Any:
    if not is_on:
        return x, torch.ones_like(x, dtype=torch.bool)
    return _fake_quantised(x, scale.reshape([]), zero_point.reshape([]), *bounds)


@decomposes("fake_quantize_per_channel_affine_cachemask")
def _fake_quantise_channels(_: Any, x: Tensor, scale: Tensor, zero_point: Tensor, axis: int, *bounds: int) -> Any:
    shape = [-1] + [1] * (x.dim() - 1 - axis % x.dim())
    return _fake_quantised(x, scale.reshape(shape), zero_point.reshape(shape), *bounds)
