"""Faults in activations, scales and residual connections."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ..tracing import Call
from .fault import TRAINED, Fault

ERF_GELU = ("minilm", "dinov2")


def _gelu_from_exponentials(call: Call) -> Tensor:
    """tanh(u) as (e^2u - 1) / (e^2u + 1), which is inf / inf from u = 5.6 on in f16."""
    x = call.input.float()
    power = (2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).exp().half().float()
    return (x / 2 * (1 + (power - 1) / (power + 1))).to(call.input.dtype)


def _is_residual(call: Call) -> bool:
    inside_a_layer = any(part.isdigit() for part in call.module.split("."))
    return inside_a_layer and torch.is_tensor(call.other) and call.input.shape == call.other.shape


def _is_layer_scale(call: Call) -> bool:
    return "layer_scale" in call.module


def _is_embedding_scale(call: Call) -> bool:
    return call.module == "embedding"


def _subnormal(x: Tensor) -> Tensor:
    return (x != 0) & (x.abs() < torch.finfo(x.dtype).smallest_normal)


_gelu = partial(Fault, function=functional.gelu, systemic=True)
_residual = partial(Fault, function=torch.add, subjects=TRAINED, where=_is_residual)

FAULTS = [
    _gelu(
        "gelu_tanh",
        instead=lambda call: call(approximate="tanh"),
        subjects=ERF_GELU,
        cause="gelu_tanh",
        precisions=("f32", "f16"),
    ),
    _gelu(
        "gelu_erf",
        instead=lambda call: call(approximate="none"),
        subjects=("gpt2",),
        cause="gelu_erf",
        precisions=("f32", "f16"),
    ),
    _gelu(
        "gelu_sigmoid",
        instead=lambda call: call.input * (1.702 * call.input).sigmoid(),
        subjects=ERF_GELU,
        cause="gelu_sigmoid",
    ),
    _gelu(
        "silu_for_gelu", instead=lambda call: functional.silu(call.input), subjects=ERF_GELU, cause="activation_swapped"
    ),
    _gelu(
        "tanh_overflow",
        instead=_gelu_from_exponentials,
        subjects=("gpt2",),
        cause="overflow",
        where=lambda call: _gelu_from_exponentials(call).isnan().any(),
        precisions=("f16",),
    ),
    Fault(
        "gelu_for_silu",
        functional.silu,
        lambda call: functional.gelu(call.input),
        ("decoder", "unet"),
        "activation_swapped",
    ),
    Fault("relu_missing", functional.relu, lambda call: call.input.clone(), ("resnet",), "activation_missing"),
    Fault("soft_cap_missing", torch.tanh, lambda call: call.input, ("decoder",), "activation_missing"),
    Fault(
        "log_of_underflowed_softmax",
        functional.log_softmax,
        lambda call: call.input.softmax(-1).log(),
        ("decoder",),
        "underflow",
        precisions=("f16",),
    ),
    Fault(
        "layer_scale_missing", torch.mul, lambda call: call.input.clone(), ("dinov2",), "scale_missing", _is_layer_scale
    ),
    Fault("embedding_unscaled", torch.mul, lambda call: call.input, ("decoder",), "scale_missing", _is_embedding_scale),
    Fault(
        "embedding_scale_changed",
        torch.mul,
        lambda call: call(other=call.other * 1.1),
        ("decoder",),
        "constant_changed",
        _is_embedding_scale,
    ),
    Fault(
        "subnormals_flushed",
        torch.mul,
        lambda call: call().masked_fill(_subnormal(call()), 0),
        ("dinov2",),
        "flush_to_zero",
        lambda call: _is_layer_scale(call) and _subnormal(call()).any(),
        precisions=("f16",),
    ),
    _residual("residual_missing", instead=lambda call: call.input.clone(), cause="residual_missing"),
    _residual("residual_doubled", instead=lambda call: call(other=2 * call.other), cause="residual_doubled"),
]
