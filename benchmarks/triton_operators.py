"""Operators of Liger and flash-linear-attention, each beside its definition in PyTorch.

Those libraries ask for the GPU when they are imported, so call these functions under `ulpscope.triton.on_cpu`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional


@dataclass
class Operator:
    name: str
    kernel: Callable[..., Any]
    reference: Callable[..., Any]
    # The function takes the type, and then sizes by keyword. The tensors that require a gradient get one.
    inputs: Callable[..., tuple[Any, ...]]


def _leaf(dtype: Any, *shape: int) -> Any:
    return torch.randn(*shape).to(dtype).requires_grad_()


def _matrices(matrices: int, vectors: int = 0) -> Callable[..., tuple[Any, ...]]:
    def inputs(dtype: Any, rows: int = 37, columns: int = 300) -> tuple[Any, ...]:
        return *(_leaf(dtype, rows, columns) for _ in range(matrices)), *(_leaf(dtype, columns) for _ in range(vectors))

    return inputs


def _distributions(first: str, second: str) -> Callable[..., tuple[Any, ...]]:
    def inputs(dtype: Any, rows: int = 37, columns: int = 300) -> tuple[Any, ...]:
        p, q = (getattr(torch.randn(rows, columns), name)(-1).to(dtype) for name in (first, second))
        return p.requires_grad_(), q

    return inputs


def _rms(x: Any) -> Any:
    return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()


def _rotated(x: Any, cos: Any, sin: Any) -> Any:
    low, high = x.chunk(2, -1)
    return x * cos + torch.cat((-high, low), -1) * sin


def _rotary_inputs(dtype: Any, tokens: int = 19, heads: int = 4) -> tuple[Any, ...]:
    angles = (torch.rand(1, tokens, 32) * 6).repeat(1, 1, 2)
    return (
        _leaf(dtype, 2, heads, tokens, 64),
        _leaf(dtype, 2, 2, tokens, 64),
        angles.cos().to(dtype),
        angles.sin().to(dtype),
    )


def _jensen_shannon(log_q: Any, log_p: Any) -> Any:
    log_mean = ((log_p.exp() + log_q.exp()) / 2).log()
    return (log_p.exp() * (log_p - log_mean) + log_q.exp() * (log_q - log_mean)).sum() / (2 * len(log_q))


def _sparsemax(x: Any) -> Any:
    # The threshold is the largest of these candidates.
    ranks = torch.arange(1, x.shape[-1] + 1)
    return (x - ((x.sort(-1, descending=True).values.cumsum(-1) - 1) / ranks).amax(-1, keepdim=True)).relu()


def liger() -> list[Operator]:
    from liger_kernel.transformers import functional as ops

    def labelled(dtype: Any, rows: int = 37, columns: int = 300) -> tuple[Any, ...]:
        return _leaf(dtype, rows, columns), torch.randint(columns, (rows,))

    def projected(dtype: Any, rows: int = 37, width: int = 48, columns: int = 300) -> tuple[Any, ...]:
        weight = (torch.randn(columns, width) / width**0.5).to(dtype).requires_grad_()
        return _leaf(dtype, rows, width), weight, torch.randint(columns, (rows,))

    def grouped(dtype: Any, batch: int = 3, length: int = 50) -> tuple[Any, ...]:
        return _leaf(dtype, batch, 12, length), _leaf(dtype, 12), _leaf(dtype, 12)

    def scaled(dtype: Any, rows: int = 37, columns: int = 300) -> tuple[Any, ...]:
        return _leaf(dtype, rows, columns), _leaf(dtype, 1), _leaf(dtype, columns), _leaf(dtype, columns)

    def polynomial(dtype: Any, rows: int = 37, columns: int = 300) -> tuple[Any, ...]:
        return _leaf(dtype, rows, columns), _leaf(dtype, 3), torch.randn(()).to(dtype).requires_grad_()

    return [
        Operator("softmax", ops.liger_softmax, lambda x: x.softmax(-1), _matrices(1)),
        Operator("sparsemax", ops.liger_sparsemax, _sparsemax, _matrices(1)),
        Operator("relu_squared", ops.liger_relu_squared, lambda x: x.relu().square(), _matrices(1)),
        Operator("swiglu", ops.liger_swiglu, lambda a, b: functional.silu(a) * b, _matrices(2)),
        Operator("geglu", ops.liger_geglu, lambda a, b: functional.gelu(a, approximate="tanh") * b, _matrices(2)),
        Operator("rms_norm", lambda x, w: ops.liger_rms_norm(x, w, 1e-6), lambda x, w: _rms(x) * w, _matrices(1, 1)),
        Operator(
            "fused_add_rms_norm",
            lambda x, r, w: ops.liger_fused_add_rms_norm(x, r, w, 1e-6),
            lambda x, r, w: (_rms(x + r) * w, x + r),
            _matrices(2, 1),
        ),
        Operator(
            "modulated_rms_norm",
            lambda x, scale, shift, w: ops.liger_modulated_rms_norm(x, w, scale, shift),
            lambda x, scale, shift, w: _rms(x) * w * (1 + scale) + shift,
            _matrices(3, 1),
        ),
        Operator(
            "layer_norm",
            lambda x, w, b: ops.liger_layer_norm(x, w, b, 1e-5),
            lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
            _matrices(1, 2),
        ),
        Operator(
            "group_norm",
            lambda x, w, b: ops.liger_group_norm(x, w, b, 12, 4, 1e-5),
            lambda x, w, b: functional.group_norm(x, 4, w, b),
            grouped,
        ),
        Operator(
            "poly_norm",
            ops.liger_poly_norm,
            lambda x, w, b: w[0] * _rms(x**3) + w[1] * _rms(x**2) + w[2] * _rms(x) + b,
            polynomial,
        ),
        Operator("dyt", ops.liger_dyt, lambda x, alpha, gamma, beta: (alpha * x).tanh() * gamma + beta, scaled),
        Operator(
            "rope",
            ops.liger_rope,
            lambda q, k, cos, sin: (_rotated(q, cos, sin), _rotated(k, cos, sin)),
            _rotary_inputs,
        ),
        Operator("cross_entropy", ops.liger_cross_entropy, functional.cross_entropy, labelled),
        Operator(
            "fused_linear_cross_entropy",
            ops.liger_fused_linear_cross_entropy,
            lambda x, w, labels: functional.cross_entropy(x @ w.T, labels).float(),
            projected,
        ),
        Operator(
            "kl_div",
            lambda p, q: ops.liger_kl_div(p, q, reduction="batchmean"),
            lambda p, q: functional.kl_div(p, q, reduction="batchmean").float(),
            _distributions("log_softmax", "softmax"),
        ),
        Operator("jsd", ops.liger_jsd, _jensen_shannon, _distributions("log_softmax", "log_softmax")),
        Operator(
            "tvd",
            lambda p, q: ops.liger_tvd(p, q, reduction="batchmean"),
            lambda p, q: (p - q).abs().sum().float() / (2 * len(p)),
            _distributions("softmax", "softmax"),
        ),
    ]


def _decayed_attention(q: Any, k: Any, v: Any, log_decay: Any) -> Any:
    """Tensors are [batch, tokens, heads, width]. The decay has the last axis too, of that width or of 1."""
    total = log_decay.cumsum(1)
    is_past = torch.ones(q.shape[1], q.shape[1], dtype=torch.bool).tril()[:, :, None, None]
    decay = (total[:, :, None] - total[:, None]).masked_fill(~is_past, -torch.inf).exp()
    scores = (q[:, :, None] * k[:, None] * decay).sum(-1) / q.shape[-1] ** 0.5
    return torch.einsum("btsh,bshv->bthv", scores, v.to(scores.dtype))


def _delta_rule(q: Any, k: Any, v: Any, beta: Any) -> Any:
    state, outputs = q.new_zeros(q.shape[0], q.shape[2], q.shape[3], v.shape[3]), []
    for t in range(q.shape[1]):
        error = v[:, t] - (k[:, t, :, None] @ state)[:, :, 0]
        state = state + k[:, t, :, :, None] * (beta[:, t, :, None] * error)[:, :, None]
        outputs.append((q[:, t, :, None] @ state)[:, :, 0])
    return torch.stack(outputs, 1) / q.shape[-1] ** 0.5


def _gated_recurrence(x: Any, log_decay: Any) -> Any:
    states = [x[:, 0]]
    for t in range(1, x.shape[1]):
        states.append(log_decay[:, t].exp() * states[-1] + x[:, t])
    return torch.stack(states, 1)


def flash_linear_attention() -> list[Operator]:
    from fla.ops.attn import parallel_attn
    from fla.ops.delta_rule import chunk_delta_rule
    from fla.ops.gla import chunk_gla
    from fla.ops.hgrn import fused_recurrent_hgrn
    from fla.ops.simple_gla import chunk_simple_gla

    def heads(dtype: Any, tokens: int = 100) -> tuple[Any, ...]:
        return tuple(_leaf(dtype, 1, tokens, 2, 64) for _ in "qkv")

    def log_decays(*shape: int) -> Any:
        return (functional.logsigmoid(torch.randn(*shape)) / 8).requires_grad_()

    def with_steps(dtype: Any, tokens: int = 100) -> tuple[Any, ...]:
        q, k, v = heads(dtype, tokens)
        steps = torch.rand(1, tokens, 2).to(dtype).requires_grad_()
        return q, functional.normalize(k.detach(), dim=-1).requires_grad_(), v, steps

    def causal(q: Any, k: Any, v: Any) -> Any:
        q, k, v = (tensor.transpose(1, 2) for tensor in (q, k, v))
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)

    return [
        Operator(
            "chunk_simple_gla",
            lambda *inputs: chunk_simple_gla(*inputs)[0],
            lambda q, k, v, g: _decayed_attention(q, k, v, g[..., None]).to(v.dtype),
            lambda dtype, tokens=100: (*heads(dtype, tokens), log_decays(1, tokens, 2)),
        ),
        Operator(
            "chunk_gla",
            lambda *inputs: chunk_gla(*inputs)[0],
            lambda *inputs: _decayed_attention(*inputs).to(inputs[2].dtype),
            lambda dtype, tokens=100: (*heads(dtype, tokens), log_decays(1, tokens, 2, 64)),
        ),
        Operator("chunk_delta_rule", lambda *inputs: chunk_delta_rule(*inputs)[0], _delta_rule, with_steps),
        Operator("parallel_attn", parallel_attn, causal, heads),
        Operator(
            "fused_recurrent_hgrn",
            lambda x, g: fused_recurrent_hgrn(x, g)[0],
            lambda x, g: _gated_recurrence(x, g).to(x.dtype),
            lambda dtype, tokens=50: (_leaf(dtype, 2, tokens, 100), log_decays(2, tokens, 100)),
        ),
    ]
