"""Softmax and its relatives."""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import torch
import triton
import triton.language as tl
from torch.nn import functional

from ..kernel import Kernel, jit, normal


@jit
def _softmax(X, Y, n, stride_xm, stride_xn, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(X + row * stride_xm + col * stride_xn, mask=col < n, other=-float("inf"))
    e = tl.exp(x - tl.max(x, 0))
    tl.store(Y + row * n + col, e / tl.sum(e, 0), mask=col < n)


@jit
def _softmax_backward(DY, Y, DX, n, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    dy = tl.load(DY + row * n + col, mask=col < n, other=0.0)
    y = tl.load(Y + row * n + col, mask=col < n, other=0.0)
    tl.store(DX + row * n + col, y * (dy - tl.sum(dy * y, 0)), mask=col < n)


def softmax(x):
    (m, n), y = x.shape, x.new_empty(x.shape)
    _softmax[(m,)](x, y, n, *x.stride(), max(128, triton.next_power_of_2(n)))
    return y


def softmax_backward(dy, x, y):
    (m, n), dx = x.shape, x.new_empty(x.shape)
    _softmax_backward[(m,)](dy.contiguous(), y, dx, n, max(128, triton.next_power_of_2(n)))
    return (dx,)


@triton.jit
def _max_and_sum(X, n, stride_xn, BLOCK: tl.constexpr):
    row_max = tl.full([], -float("inf"), tl.float32)
    total = tl.zeros([], tl.float32)
    for start in range(0, n, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(X + col * stride_xn, mask=col < n, other=-float("inf")).to(tl.float32)
        new_max = tl.maximum(row_max, tl.max(x, 0))
        total = total * tl.exp(row_max - new_max) + tl.sum(tl.exp(x - new_max), 0)
        row_max = new_max
    return row_max, total


@jit
def _online_softmax(X, Y, n, stride_xm, stride_xn, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    row_max, total = _max_and_sum(X + row * stride_xm, n, stride_xn, BLOCK)
    for start in range(0, n, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(X + row * stride_xm + col * stride_xn, mask=col < n).to(tl.float32)
        tl.store(Y + row * n + col, tl.exp(x - row_max) / total, mask=col < n)


def online_softmax(x):
    (m, n), y = x.shape, x.new_empty(x.shape)
    _online_softmax[(m,)](x, y, n, *x.stride(), 128)
    return y


@jit
def _log_softmax(X, Y, n, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(X + row * n + col, mask=col < n, other=-float("inf")).to(tl.float32)
    shifted = x - tl.max(x, 0)
    tl.store(Y + row * n + col, shifted - tl.log(tl.sum(tl.exp(shifted), 0)), mask=col < n)


def log_softmax(x):
    (m, n), y = x.shape, x.new_empty(x.shape)
    _log_softmax[(m,)](x.contiguous(), y, n, max(128, triton.next_power_of_2(n)))
    return y


@jit
def _logsumexp(X, Y, n, stride_xm, stride_xn, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    maxima = tl.full([BLOCK], -float("inf"), tl.float32)
    for start in range(0, n, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(X + row * stride_xm + col * stride_xn, mask=col < n, other=-float("inf"))
        maxima = tl.maximum(maxima, x)
    row_max = tl.max(maxima, 0)
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(X + row * stride_xm + col * stride_xn, mask=col < n, other=-float("inf"))
        total += tl.exp(x - row_max)
    tl.store(Y + row, row_max + tl.log(tl.sum(total, 0)))


@jit
def _logsumexp_backward(DY, X, Y, DX, n, stride_xm, stride_xn, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    col = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + row * stride_xm + col * stride_xn, mask=col < n)
    tl.store(DX + row * n + col, tl.load(DY + row) * tl.exp(x - tl.load(Y + row)), mask=col < n)


def logsumexp(x):
    (m, n), y = x.shape, x.new_empty(len(x))
    _logsumexp[(m,)](x, y, n, *x.stride(), 128)
    return y


def logsumexp_backward(dy, x, y):
    (m, n), dx = x.shape, x.new_empty(x.shape)
    _logsumexp_backward[(m, triton.cdiv(n, 128))](dy.contiguous(), x, y, dx, n, *x.stride(), 128)
    return (dx,)


@jit
def _cross_entropy(X, T, Y, MAX, SUM, n, stride_xm, stride_xn, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    row_max, total = _max_and_sum(X + row * stride_xm, n, stride_xn, BLOCK)
    chosen = tl.load(X + row * stride_xm + tl.load(T + row) * stride_xn).to(tl.float32)
    tl.store(Y + row, tl.log(total) - (chosen - row_max))
    tl.store(MAX + row, row_max)
    tl.store(SUM + row, total)


@jit
def _cross_entropy_backward(DY, X, T, MAX, SUM, DX, n, stride_xm, stride_xn, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    col = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + row * stride_xm + col * stride_xn, mask=col < n).to(tl.float32)
    row_max = tl.load(MAX + row)
    p = tl.exp(x - row_max) / tl.load(SUM + row)
    dy = tl.load(DY + row).to(tl.float32)
    tl.store(DX + row * n + col, dy * tl.where(col == tl.load(T + row), p - 1.0, p), mask=col < n)


def cross_entropy(x, labels):
    m, n = x.shape
    y, maxima, sums = x.new_empty(m), torch.empty(m), torch.empty(m)
    _cross_entropy[(m,)](x, labels.contiguous(), y, maxima, sums, n, *x.stride(), 128)
    return y, maxima, sums


def cross_entropy_backward(dy, x, labels, y, maxima, sums):
    (m, n), dx = x.shape, x.new_empty(x.shape)
    grid = (m, triton.cdiv(n, 128))
    _cross_entropy_backward[grid](dy.contiguous(), x, labels.contiguous(), maxima, sums, dx, n, *x.stride(), 128)
    return dx, None


@jit
def _causal_softmax(X, Y, n, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(X + row * n + col, mask=(col < n) & (col <= row), other=-float("inf")).to(tl.float32) * 0.125
    e = tl.exp(x - tl.max(x, 0))
    tl.store(Y + row * n + col, e / tl.sum(e, 0), mask=col < n)


def causal_softmax(x):
    (m, n), y = x.shape, x.new_empty(x.shape)
    _causal_softmax[(m,)](x.contiguous(), y, n, max(64, triton.next_power_of_2(n)), num_warps=1)
    return y


def _causal_reference(x):
    return (x * 0.125).masked_fill(torch.ones(x.shape, dtype=torch.bool).triu(1), -torch.inf).softmax(-1)


KERNELS = [
    Kernel(softmax, lambda x: x.softmax(-1), lambda m=8, n=256: normal(torch.float32, [m, n]), softmax_backward),
    Kernel(online_softmax, lambda x: x.softmax(-1), lambda m=8, n=512: normal(torch.float16, [m, n])),
    Kernel(log_softmax, lambda x: x.log_softmax(-1), lambda m=8, n=256: normal(torch.bfloat16, [m, n])),
    Kernel(logsumexp, lambda x: x.logsumexp(-1), lambda m=8, n=256: normal(torch.float32, [m, n]), logsumexp_backward),
    Kernel(
        cross_entropy,
        lambda x, labels: functional.cross_entropy(x, labels, reduction="none"),
        lambda m=8, n=512: (torch.randn(m, n).bfloat16(), torch.randint(n, (m,))),
        cross_entropy_backward,
    ),
    Kernel(causal_softmax, _causal_reference, lambda m=32, n=32: normal(torch.float16, [m, n])),
]
