"""Faults in attention: scale, softmax, masks, heads and rotary embeddings."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..small_models import WINDOW, rotary, rotary_angles, rotate_halves
from ..tracing import Call
from .fault import TRANSFORMERS, Fault


def _visible(call: Call) -> Tensor:
    if call.get("attn_mask") is not None:
        return call.attn_mask
    everything = torch.ones(call.query.shape[-2], call.key.shape[-2], dtype=torch.bool)
    return everything.tril() if call.get("is_causal") else everything


def _scores(call: Call) -> Tensor:
    scores = call.query.float() @ call.key.float().mT * call.scale
    return scores.masked_fill(~_visible(call), -torch.inf)


def _mixed_by(softmax: Callable[[Tensor], Tensor]) -> Callable[[Call], Tensor]:
    return lambda call: (softmax(_scores(call)).float() @ call.value.float()).to(call.value.dtype)


def _softmax_without_maximum(scores: Tensor) -> Tensor:
    powers = scores.half().exp()
    return powers / powers.sum(-1, keepdim=True)


def _overflows_exp(call: Call) -> bool:
    return bool(_scores(call).half().exp().isinf().any())


def _sees_next_token(call: Call) -> Tensor:
    return call(attn_mask=torch.ones_like(_visible(call)).tril(1), is_causal=False)


def _window_too_long(call: Call) -> Tensor:
    return call(attn_mask=torch.ones_like(call.attn_mask).tril().triu(-WINDOW))


def _heads_tiled(call: Call) -> Tensor:
    copies = call.query.shape[1] // call.key.shape[1]
    return call(key=call.key.repeat(1, copies, 1, 1), value=call.value.repeat(1, copies, 1, 1))


def _adjacent_pairs(call: Call) -> tuple[Tensor, ...]:
    order = torch.arange(call.query.shape[-1]).view(-1, 2).T.flatten()
    return tuple(x[..., order.argsort()] for x in call(query=call.query[..., order], key=call.key[..., order]))


def _queries_one_ahead(call: Call) -> tuple[Tensor, Tensor]:
    """An offset on both would cancel in the scores."""
    return call(positions=call.positions + 1)[0], call()[1]


def _bf16_angles(call: Call) -> tuple[Tensor, Tensor]:
    angles = rotary_angles(call.positions, call.query.shape[-1], call.base).bfloat16().float()
    return rotate_halves(call.query, angles), rotate_halves(call.key, angles)


def _attention(name: str, instead: Callable[[Call], Tensor], subjects: tuple[str, ...], **details: Any) -> Fault:
    return Fault(name, functional.scaled_dot_product_attention, instead, subjects, **details)


_rotary = partial(Fault, function=rotary, subjects=("decoder",), systemic=True)

FAULTS = [
    _attention(
        "scale_from_model_width",
        lambda call: call(scale=call.scale / call.query.shape[1] ** 0.5),
        TRANSFORMERS,
        cause="attention_scale",
        systemic=True,
    ),
    _attention("scores_unscaled", lambda call: call(scale=1.0), TRANSFORMERS, cause="attention_scale"),
    _attention("softmax_axis", _mixed_by(lambda scores: scores.softmax(-2)), ("dinov2", "gpt2"), cause="softmax_axis"),
    _attention(
        "softmax_overflow",
        _mixed_by(_softmax_without_maximum),
        ("minilm", "gpt2"),
        cause="overflow",
        where=_overflows_exp,
        precisions=("f16",),
    ),
    _attention("scores_in_f16", _mixed_by(lambda s: s.half().float().softmax(-1)), TRANSFORMERS, precisions=("f32",)),
    _attention(
        "query_and_key_swapped",
        lambda call: call(query=call.key, key=call.query),
        TRANSFORMERS,
        cause="operands_swapped",
    ),
    _attention(
        "mask_missing", lambda call: call(attn_mask=None, is_causal=False), ("minilm", "gpt2"), cause="mask_missing"
    ),
    _attention("sees_next_token", _sees_next_token, ("gpt2",), cause="mask_off_by_one"),
    _attention("window_too_long", _window_too_long, ("decoder",), cause="mask_off_by_one", systemic=True),
    _attention("heads_tiled", _heads_tiled, ("decoder",), cause="heads_tiled", systemic=True),
    _rotary("rotary_pairing", instead=_adjacent_pairs, cause="rotary_pairing"),
    _rotary("rotary_base", instead=lambda call: call(base=500000.0), cause="rotary_base"),
    _rotary("rotary_offset", instead=_queries_one_ahead, cause="rotary_offset"),
    _rotary("angles_in_bf16", instead=_bf16_angles, cause="narrow_angles"),
    Fault(
        "positions_local_to_tile",
        functional.embedding,
        lambda call: call(input=call.input % 16),
        ("minilm", "gpt2"),
        where=lambda call: call.module.endswith(("position_embeddings", "wpe")),
    ),
]
