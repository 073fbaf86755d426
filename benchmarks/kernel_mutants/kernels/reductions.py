"""Sums, extremes and scans along one axis."""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import torch
import triton
import triton.language as tl

from ..kernel import Kernel, jit, normal


@jit
def _row_sum(X, Y, n, stride_xm, stride_xn, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        col = start + tl.arange(0, BLOCK)
        total += tl.load(X + row * stride_xm + col * stride_xn, mask=col < n, other=0.0).to(tl.float32)
    tl.store(Y + row, tl.sum(total, 0))


def row_sum(x):
    (m, n), y = x.shape, x.new_empty(len(x))
    _row_sum[(m,)](x, y, n, *x.stride(), 128)
    return y


@jit
def _column_mean(X, Y, m, n, stride_xm, stride_xn, BM: tl.constexpr, BN: tl.constexpr):
    col = tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros([BM, BN], tl.float32)
    for start in range(0, m, BM):
        row = start + tl.arange(0, BM)[:, None]
        mask = (row < m) & (col[None, :] < n)
        total += tl.load(X + row * stride_xm + col[None, :] * stride_xn, mask=mask, other=0.0).to(tl.float32)
    tl.store(Y + col, tl.sum(total, 0) / m, mask=col < n)


def column_mean(x):
    (m, n), y = x.shape, x.new_empty(x.shape[1])
    _column_mean[(triton.cdiv(n, 32),)](x, y, m, n, *x.stride(), 8, 32)
    return y


@jit
def _row_max(X, Y, n, stride_xm, stride_xn, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    best = tl.full([BLOCK], -float("inf"), tl.float32)
    for step in range(tl.cdiv(n, BLOCK)):
        col = step * BLOCK + tl.arange(0, BLOCK)
        best = tl.maximum(best, tl.load(X + row * stride_xm + col * stride_xn, mask=col < n, other=-float("inf")))
    tl.store(Y + row, tl.max(best, 0))


def row_max(x):
    (m, n), y = x.shape, x.new_empty(len(x))
    _row_max[(m,)](x, y, n, *x.stride(), 128)
    return y


@jit
def _variance(X, Y, n, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(X + row * n + col, mask=col < n, other=0.0)
    centred = tl.where(col < n, x - tl.div_rn(tl.sum(x, 0), n.to(tl.float32)), 0.0)
    tl.store(Y + row, tl.sum(centred * centred, 0) / n)


def variance(x):
    (m, n), y = x.shape, x.new_empty(len(x))
    _variance[(m,)](x.contiguous(), y, n, max(128, triton.next_power_of_2(n)))
    return y


@jit
def _cumsum(X, Y, n, stride_xm, stride_xn, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    carry = tl.zeros([], tl.float32)
    for start in range(0, n, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(X + row * stride_xm + col * stride_xn, mask=col < n, other=0.0)
        tl.store(Y + row * n + col, carry + tl.cumsum(x, 0), mask=col < n)
        carry += tl.sum(x, 0)


@jit
def _cumsum_backward(DY, DX, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    carry = tl.zeros([], tl.float32)
    for start in range(0, n, BLOCK):
        col = n - 1 - start - tl.arange(0, BLOCK)
        dy = tl.load(DY + row * n + col, mask=col >= 0, other=0.0)
        tl.store(DX + row * n + col, carry + tl.cumsum(dy, 0), mask=col >= 0)
        carry += tl.sum(dy, 0)


def cumsum(x):
    (m, n), y = x.shape, x.new_empty(x.shape)
    _cumsum[(m,)](x, y, n, *x.stride(), 64, num_warps=2)
    return y


def cumsum_backward(dy, x, y):
    (m, n), dx = x.shape, x.new_empty(x.shape)
    _cumsum_backward[(m,)](dy.contiguous(), dx, n, 64, num_warps=2)
    return (dx,)


@jit
def _squared_error(X, T, Y, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(X + row * n + col, mask=col < n, other=0.0).to(tl.float32)
        t = tl.load(T + row * n + col, mask=col < n, other=0.0).to(tl.float32)
        total += (x - t) * (x - t)
    tl.store(Y + row, tl.sum(total, 0) / n)


@jit
def _squared_error_backward(DY, X, T, DX, DT, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    col = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + row * n + col, mask=col < n).to(tl.float32)
    t = tl.load(T + row * n + col, mask=col < n).to(tl.float32)
    dx = 2.0 * (x - t) * tl.load(DY + row).to(tl.float32) / n
    tl.store(DX + row * n + col, dx, mask=col < n)
    tl.store(DT + row * n + col, -dx, mask=col < n)


def squared_error(x, t):
    (m, n), y = x.shape, x.new_empty(len(x))
    _squared_error[(m,)](x.contiguous(), t.contiguous(), y, n, 128)
    return y


def squared_error_backward(dy, x, t, y):
    (m, n), dx, dt = x.shape, x.new_empty(x.shape), t.new_empty(t.shape)
    _squared_error_backward[(m, triton.cdiv(n, 128))](dy.contiguous(), x.contiguous(), t.contiguous(), dx, dt, n, 128)
    return dx, dt


KERNELS = [
    Kernel(row_sum, lambda x: x.sum(-1), lambda m=8, n=1024: normal(torch.float16, [m, n])),
    Kernel(column_mean, lambda x: x.mean(0), lambda m=64, n=64: normal(torch.bfloat16, [m, n])),
    Kernel(row_max, lambda x: x.amax(-1), lambda m=8, n=256: normal(torch.float32, [m, n])),
    Kernel(variance, lambda x: x.var(-1, correction=0), lambda m=8, n=256: normal(torch.float32, [m, n])),
    Kernel(cumsum, lambda x: x.cumsum(-1), lambda m=8, n=256: normal(torch.float32, [m, n]), cumsum_backward),
    Kernel(
        squared_error,
        lambda x, t: (x - t).square().mean(-1),
        lambda m=8, n=256: normal(torch.float16, [m, n], [m, n]),
        squared_error_backward,
    ),
]
