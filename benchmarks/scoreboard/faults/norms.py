"""Faults in layer, RMS and group norms."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ..tracing import Call
from .fault import TRANSFORMERS, Fault


def _centred(call: Call) -> Tensor:
    return call.input.float() - call.input.float().mean(-1, keepdim=True)


def _variance(call: Call, correction: int = 0) -> Tensor:
    return call.input.float().var(-1, keepdim=True, correction=correction)


def _scaled(call: Call, normalised: Tensor) -> Tensor:
    return (normalised * call.weight + call.bias).to(call.input.dtype)


def _f16_squares(call: Call) -> Tensor:
    return _centred(call).half().square().float()


def _without_mean(call: Call) -> Tensor:
    return _scaled(call, functional.rms_norm(call.input.float(), call.normalized_shape, eps=call.eps))


_layer_norm = partial(Fault, function=functional.layer_norm, subjects=TRANSFORMERS, systemic=True)
_rms_norm = partial(Fault, function=functional.rms_norm, subjects=("decoder",), systemic=True)

FAULTS = [
    _layer_norm(
        "epsilon_of_pytorch",
        instead=lambda call: call(eps=1e-5),
        subjects=("minilm", "dinov2"),
        cause="epsilon",
        precisions=("f32",),
    ),
    _layer_norm(
        "epsilon_of_keras",
        instead=lambda call: call(eps=1e-3),
        cause="epsilon",
        where=lambda call: _variance(call).median() < 1,
        precisions=("f32", "f16"),
    ),
    _layer_norm(
        "epsilon_outside_root",
        instead=lambda call: _scaled(call, _centred(call) / (_variance(call).sqrt() + call.eps)),
        subjects=("dinov2", "gpt2"),
        cause="epsilon_outside_root",
        where=lambda call: _variance(call).median() < 0.1,
        precisions=("f32",),
    ),
    _layer_norm(
        "variance_unbiased",
        instead=lambda call: _scaled(call, _centred(call) * (_variance(call, 1) + call.eps).rsqrt()),
        cause="variance_unbiased",
        precisions=("f32", "f16"),
    ),
    _layer_norm("mean_not_subtracted", instead=_without_mean, cause="mean_not_subtracted"),
    _layer_norm(
        "squares_overflow",
        instead=lambda call: _scaled(call, _centred(call) * (_f16_squares(call).mean(-1, True) + call.eps).rsqrt()),
        subjects=("gpt2",),
        cause="overflow",
        where=lambda call: torch.isinf(_f16_squares(call)).any(),
        precisions=("f16",),
    ),
    _rms_norm(
        "mean_subtracted",
        instead=lambda call: functional.layer_norm(**vars(call)),
        cause="mean_subtracted",
    ),
    _rms_norm("gain_plus_one", instead=lambda call: call(weight=call.weight + 1), cause="gain_plus_one"),
    Fault(
        "group_count", functional.group_norm, lambda call: call(num_groups=8), ("unet",), "group_count", systemic=True
    ),
]
