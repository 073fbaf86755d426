"""Backward operators that PyTorch has no decomposition for."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.overrides import enable_reentrant_dispatch

from .layers import per_axis
from .table import decomposes

aten = torch.ops.aten


def _correlation(images: Tensor, kernels: Tensor, like: Tensor, groups: int, *settings: list[int]) -> Tensor:
    """A weight's gradient is a convolution in which the batch and the channels have changed places."""
    strides, pads, dilations = settings
    stacked = images.unflatten(1, (groups, -1)).transpose(0, 2).flatten(1, 2)
    whole = aten.convolution(stacked, kernels.transpose(0, 1), None, dilations, pads, strides, False, [0], groups)
    return whole.transpose(0, 1)[(..., *map(slice, like.shape[2:]))]


@decomposes("convolution_backward")
def _convolution(_: Any, dy: Tensor, x: Tensor, weight: Tensor, *settings: Any) -> list[Tensor | None]:
    _, *spacing, is_transposed, _, groups, wanted = settings
    strides, pads, dilations = (per_axis(each, weight.dim() - 2) for each in spacing)
    results: list[Tensor | None] = [None, None, dy.sum([0, *range(2, dy.dim())]) if wanted[2] else None]
    if wanted[0] and is_transposed:
        whole = aten.convolution(dy, weight, None, strides, pads, dilations, False, [0], groups)
        results[0] = whole[(..., *map(slice, x.shape[2:]))]
    elif wanted[0]:
        axes = zip(x.shape[2:], dy.shape[2:], weight.shape[2:], strides, pads, dilations, strict=True)
        missed = [n - ((m - 1) * s - 2 * pad + d * (k - 1) + 1) for n, m, k, s, pad, d in axes]
        results[0] = aten.convolution(dy, weight, None, strides, pads, dilations, True, missed, groups)
    if wanted[1]:
        images, kernels = (dy, x) if is_transposed else (x, dy)
        results[1] = _correlation(images, kernels, weight, groups, strides, pads, dilations)
    return results


@decomposes("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention(_: Any, dy: Tensor, q: Tensor, k: Tensor, v: Tensor, y: Tensor, *settings: Any, **options: Any) -> Any:
    """Computes the gradients as flash attention does.

    The log-sum-exp gives the probabilities, and the saved result gives the sum over each row.
    """
    scale = 1 / math.sqrt(q.shape[-1]) if options.get("scale") is None else options["scale"]
    shared = q.shape[1] // k.shape[1]
    keys, values = (x.repeat_interleave(shared, 1) if shared > 1 else x for x in (k, v))
    scores = q @ keys.mT * scale
    if options.get("attn_mask") is not None:
        scores = scores + options["attn_mask"]
    if settings[2]:
        scores = scores.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).triu(1), -math.inf)
    saved = scores.logsumexp(-1, keepdim=True)
    p = torch.where(saved.isinf(), 0, (scores - saved).exp())
    ds = p * (dy @ values.mT - (dy * y).sum(-1, keepdim=True)) * scale
    dk, dv = (x.unflatten(1, (-1, shared)).sum(2) if shared > 1 else x for x in (ds.mT @ q, p.mT @ dy))
    return ds @ keys, dk, dv


def _by_autograd(forward: Callable[..., Tensor], operands: Sequence[Tensor], dy: Tensor) -> tuple[Tensor, ...]:
    """Returns the gradients of a forward pass that is written in simpler operators."""
    with enable_reentrant_dispatch(), torch.enable_grad():
        leaves = [x.detach().requires_grad_() for x in operands]
        return tuple(torch.autograd.grad(forward(*leaves), leaves, dy, materialize_grads=True))


@decomposes("grid_sampler_2d_backward")
def _grid_sample(_: Any, dy: Tensor, x: Tensor, grid: Tensor, *settings: Any) -> tuple[Tensor, ...]:
    forward = decomposition_table[aten.grid_sampler_2d.default]
    return _by_autograd(lambda *operands: forward(*operands, *settings[:3]), [x, grid], dy)


@decomposes("_cdist_backward")
def _cdist(_: Tensor, dy: Tensor, a: Tensor, b: Tensor, p: float, __: Tensor) -> Tensor:
    return _by_autograd(lambda a: torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1), [a], dy)[0]


@decomposes("_pdist_backward")
def _pdist(_: Tensor, dy: Tensor, x: Tensor, p: float, __: Tensor) -> Tensor:
    first, second = torch.triu_indices(len(x), len(x), 1, device=x.device)
    return _by_autograd(lambda x: torch.linalg.vector_norm(x[first] - x[second], p, -1), [x], dy)[0]


@decomposes("_weight_norm_interface_backward")
def _weight_norm(_: Any, dy: Tensor, v: Tensor, gain: Tensor, __: Tensor, dim: int) -> tuple[Tensor, ...]:
    return _by_autograd(lambda v, gain: v * (gain / torch.norm_except_dim(v, 2, dim)), [v, gain], dy)


@decomposes("multi_margin_loss_backward")
def _multi_margin_loss(_: Tensor, dy: Tensor, x: Tensor, *settings: Any) -> Tensor:
    return _by_autograd(lambda x: decomposition_table[aten.multi_margin_loss.default](x, *settings), [x], dy)[0]


@decomposes("hardshrink_backward softshrink_backward")
def _shrink(_: Tensor, dy: Tensor, x: Tensor, width: float) -> Tensor:
    return torch.where(x.abs() <= width, 0, dy)


@decomposes("log_sigmoid_backward")
def _log_sigmoid(_: Tensor, dy: Tensor, x: Tensor, __: Tensor) -> Tensor:
    return dy * torch.sigmoid(-x)
