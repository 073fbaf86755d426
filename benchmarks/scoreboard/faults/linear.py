"""Faults in matrix products: weights, tiles, buffers and precision."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ..small_models import HEADS
from ..tracing import Call
from .fault import TRANSFORMERS, Fault


def _bias_matters(call: Call) -> bool:
    """The bias of the keys adds a constant to each row of scores, which the softmax removes."""
    return not call.module.endswith(("key", "k_proj"))


def _no_remainder_loop(call: Call) -> Tensor:
    """With the smallest tile that leaves a remainder."""
    depth = int(call.input.shape[-1])
    whole = depth - (depth & -depth)
    return call(input=call.input[..., :whole], weight=call.weight[:, :whole])


def _rows_not_permuted(call: Call) -> Tensor:
    """The weights of a checkpoint that was saved for adjacent rotary pairs."""
    return call(weight=call.weight.unflatten(0, (HEADS, 2, -1)).transpose(1, 2).flatten(0, 2))


def _row_padding_ignored(call: Call) -> Tensor:
    return call(input=functional.pad(call.input, (0, 8)).flatten()[: call.input.numel()].view(call.input.shape))


def _nibbles_swapped(call: Call) -> Tensor:
    return call(weight=call.weight.unflatten(1, (-1, 2)).flip(2).flatten(1))


def _offsets_wrap(call: Call) -> Tensor:
    return call(weight=call.weight.flatten()[torch.arange(call.weight.numel()) % 65536].view(call.weight.shape))


def _rows_edited(edit: Callable[[Tensor], object]) -> Callable[[Call], Tensor]:
    def instead(call: Call) -> Tensor:
        result = call()
        edit(result.view(-1, result.shape[-1]))
        return result

    return instead


def _barrier_skipped(call: Call) -> Tensor:
    """One row reads 32 of its operands before they are written."""
    early = call.input.clone(memory_format=torch.contiguous_format)
    early.view(-1, early.shape[-1])[5, 64:96] = 0
    return call(input=early)


def _converted(call: Call, convert: Callable[[Tensor], Tensor]) -> Tensor:
    bias = None if call.bias is None else convert(call.bias)
    return call(input=convert(call.input), weight=convert(call.weight), bias=bias)


def _truncating_store(call: Call) -> Tensor:
    exact = _converted(call, Tensor.float)
    nearest = exact.to(call.input.dtype)
    return (nearest.view(torch.int16) - (nearest.abs() > exact.abs()).short()).view(nearest.dtype)


def _f16_accumulation(call: Call) -> Tensor:
    """A kernel that adds one product at a time to a 16-bit sum."""
    total = torch.zeros_like(call())
    for column, weights in zip(call.input.float().unbind(-1), call.weight.float().T.contiguous(), strict=True):
        total = (total + column[..., None] * weights).half()
    return total if call.bias is None else total + call.bias


def _tf32(x: Tensor) -> Tensor:
    return ((x.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


_linear = partial(Fault, function=functional.linear, subjects=TRANSFORMERS)

FAULTS = [
    _linear("bias_missing", instead=lambda call: call(bias=None), cause="bias_missing", where=_bias_matters),
    _linear("bias_doubled", instead=lambda call: call(bias=2 * call.bias), cause="bias_doubled", where=_bias_matters),
    _linear(
        "weight_transposed",
        instead=lambda call: call(weight=call.weight.T),
        cause="weight_transposed",
        where=lambda call: call.weight.shape[0] == call.weight.shape[1],
    ),
    _linear(
        "query_rows_not_permuted",
        instead=_rows_not_permuted,
        subjects=("decoder",),
        where=lambda call: call.module.endswith("q_proj"),
    ),
    _linear("row_padding_ignored", instead=_row_padding_ignored),
    _linear("nibbles_swapped", instead=_nibbles_swapped),
    _linear("no_remainder_loop", instead=_no_remainder_loop, cause="sum_tail_dropped"),
    _linear("guard_on_wrong_axis", instead=_rows_edited(lambda rows: rows.view(-1, 64)[:, 32:].zero_())),
    _linear("last_row_stale", instead=_rows_edited(lambda rows: rows[-1].copy_(rows[-9]))),
    _linear("offsets_of_16_bits", instead=_offsets_wrap),
    _linear("barrier_skipped", instead=_barrier_skipped),
    _linear("overwritten_before_dump", instead=lambda call: functional.gelu(call()), dump_only=True),
    _linear(
        "truncating_store",
        instead=_truncating_store,
        cause="truncating_store",
        precisions=("f16", "bf16"),
        systemic=True,
    ),
    _linear(
        "f16_accumulation",
        instead=_f16_accumulation,
        subjects=("minilm", "dinov2"),
        cause="f16_accumulation",
        precisions=("f16",),
        systemic=True,
    ),
    _linear(
        "tf32_operands",
        instead=lambda call: call(input=_tf32(call.input), weight=_tf32(call.weight)),
        cause="tf32_operands",
        precisions=("f32",),
        systemic=True,
    ),
    _linear(
        "product_in_bf16",
        instead=lambda call: _converted(call, Tensor.bfloat16).to(call.input.dtype),
        cause="lower_precision",
        precisions=("f32", "f16"),
    ),
]
