"""Kernels that gather elements: look-ups, transposition, pooling and convolution."""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import torch
import triton
import triton.language as tl
from torch.nn import functional

from ..kernel import Kernel, jit, normal


@jit
def _embedding(W, IDS, Y, n, stride_wm, stride_wn, BLOCK: tl.constexpr):
    token = tl.program_id(0)
    col = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    w = tl.load(W + tl.load(IDS + token) * stride_wm + col * stride_wn, mask=col < n)
    tl.store(Y + token * n + col, w, mask=col < n)


@jit
def _embedding_backward(DY, IDS, DW, n, stride_dm, stride_dn, BLOCK: tl.constexpr):
    token = tl.program_id(0)
    col = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    dy = tl.load(DY + token * stride_dm + col * stride_dn, mask=col < n)
    tl.atomic_add(DW + tl.load(IDS + token) * n + col, dy, mask=col < n)


def embedding(w, ids):
    n, y = w.shape[1], w.new_empty(len(ids), w.shape[1])
    _embedding[(len(ids), triton.cdiv(n, 64))](w, ids.contiguous(), y, n, *w.stride(), 64, num_warps=2)
    return y


def embedding_backward(dy, w, ids, y):
    n, dw = w.shape[1], w.new_zeros(w.shape)
    _embedding_backward[(len(ids), triton.cdiv(n, 64))](dy, ids.contiguous(), dw, n, *dy.stride(), 64, num_warps=2)
    return dw, None


@jit
def _transpose(X, Y, m, n, stride_xm, stride_xn, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    col = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    mask = (row[:, None] < m) & (col[None, :] < n)
    x = tl.load(X + row[:, None] * stride_xm + col[None, :] * stride_xn, mask=mask)
    tl.store(Y + col[:, None] * m + row[None, :], tl.trans(x), mask=(col[:, None] < n) & (row[None, :] < m))


def transpose(x):
    (m, n), y = x.shape, x.new_empty(x.shape[::-1])
    _transpose[(triton.cdiv(m, 16), triton.cdiv(n, 16))](x, y, m, n, *x.stride(), 16)
    return y


@jit
def _max_pool(X, Y, n, outputs, stride_xm, stride_xn, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    out = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    best = tl.full([BLOCK], -float("inf"), tl.float32)
    for tap in range(3):
        col = 2 * out + tap - 1
        x = tl.load(X + row * stride_xm + col * stride_xn, mask=(col >= 0) & (col < n), other=-float("inf"))
        best = tl.maximum(best, x)
    tl.store(Y + row * outputs + out, best, mask=out < outputs)


def max_pool(x):
    (m, n), outputs = x.shape, (x.shape[1] + 1) // 2
    y = x.new_empty(m, outputs)
    _max_pool[(m, triton.cdiv(outputs, 64))](x, y, n, outputs, *x.stride(), 64, num_warps=2)
    return y


@jit
def _average_pool(X, Y, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    out = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], tl.float32)
    for tap in range(7):
        col = out + tap - 3
        total += tl.load(X + row * n + col, mask=(col >= 0) & (col < n), other=0.0).to(tl.float32)
    tl.store(Y + row * n + out, total / 7.0, mask=out < n)


def average_pool(x):
    (m, n), y = x.shape, x.new_empty(x.shape)
    _average_pool[(m, triton.cdiv(n, 128))](x.contiguous(), y, n, 128)
    return y


@jit
def _causal_conv(X, W, Y, n, taps, stride_xm, stride_xn, stride_wm, stride_wn, BLOCK: tl.constexpr):
    channel = tl.program_id(0)
    out = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK], tl.float32)
    for tap in range(taps):
        col = out + tap - (taps - 1)
        x = tl.load(X + channel * stride_xm + col * stride_xn, mask=(col >= 0) & (col < n), other=0.0)
        total += x.to(tl.float32) * tl.load(W + channel * stride_wm + tap * stride_wn).to(tl.float32)
    tl.store(Y + channel * n + out, total, mask=out < n)


def causal_conv(x, w):
    (m, n), y = x.shape, x.new_empty(x.shape)
    _causal_conv[(m, triton.cdiv(n, 128))](x, w, y, n, w.shape[1], *x.stride(), *w.stride(), 128)
    return y


KERNELS = [
    Kernel(transpose, lambda x: x.T.contiguous(), lambda m=32, n=64: normal(torch.float16, [m, n])),
    Kernel(
        embedding,
        lambda w, ids: functional.embedding(ids, w),
        lambda words=32, n=64, tokens=16: (torch.randn(words, n), torch.randint(words, (tokens,))),
        embedding_backward,
    ),
    Kernel(max_pool, lambda x: functional.max_pool1d(x, 3, 2, 1), lambda m=8, n=256: normal(torch.float32, [m, n])),
    Kernel(
        average_pool,
        lambda x: functional.avg_pool1d(functional.pad(x, (3, 3)), 7, 1),
        lambda m=8, n=256: normal(torch.bfloat16, [m, n]),
    ),
    Kernel(
        causal_conv,
        lambda x, w: functional.conv1d(functional.pad(x, (w.shape[1] - 1, 0))[None], w[:, None], groups=len(x))[0],
        lambda channels=8, n=256, taps=4: normal(torch.float16, [channels, n], [channels, taps]),
    ),
]
