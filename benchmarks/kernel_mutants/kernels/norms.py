"""Kernels that normalise each row."""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import torch
import triton
import triton.language as tl
from torch.nn import functional

from ..kernel import Kernel, jit, normal


@jit
def _layer_norm(X, W, B, Y, MEAN, RSTD, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        col = start + tl.arange(0, BLOCK)
        total += tl.load(X + row * n + col, mask=col < n, other=0.0).to(tl.float32)
    mean = tl.div_rn(tl.sum(total, 0), n.to(tl.float32))
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(X + row * n + col, mask=col < n).to(tl.float32)
        centred = tl.where(col < n, x - mean, 0.0)
        squares += centred * centred
    rstd = tl.rsqrt(tl.sum(squares, 0) / n + 1e-5)
    tl.store(MEAN + row, mean)
    tl.store(RSTD + row, rstd)
    for start in range(0, n, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(X + row * n + col, mask=col < n).to(tl.float32)
        w = tl.load(W + col, mask=col < n).to(tl.float32)
        b = tl.load(B + col, mask=col < n).to(tl.float32)
        tl.store(Y + row * n + col, (x - mean) * rstd * w + b, mask=col < n)


@jit
def _layer_norm_dx(DY, X, W, MEAN, RSTD, DX, n, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(X + row * n + col, mask=col < n, other=0.0).to(tl.float32)
    dy = tl.load(DY + row * n + col, mask=col < n, other=0.0).to(tl.float32)
    weighted = dy * tl.load(W + col, mask=col < n, other=0.0).to(tl.float32)
    rstd = tl.load(RSTD + row)
    unit = (x - tl.load(MEAN + row)) * rstd
    correction = (unit * tl.sum(unit * weighted, 0) + tl.sum(weighted, 0)) / n
    tl.store(DX + row * n + col, (weighted - correction) * rstd, mask=col < n)


@jit
def _layer_norm_dw(DY, X, MEAN, RSTD, DW, DB, m, n, BLOCK: tl.constexpr):
    col = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    dw = tl.zeros([BLOCK], tl.float32)
    db = tl.zeros([BLOCK], tl.float32)
    for row in range(m):
        x = tl.load(X + row * n + col, mask=col < n).to(tl.float32)
        dy = tl.load(DY + row * n + col, mask=col < n).to(tl.float32)
        dw += dy * (x - tl.load(MEAN + row)) * tl.load(RSTD + row)
        db += dy
    tl.store(DW + col, dw, mask=col < n)
    tl.store(DB + col, db, mask=col < n)


def layer_norm(x, w, b):
    m, n = x.shape
    y, mean, rstd = x.new_empty(m, n), torch.empty(m), torch.empty(m)
    _layer_norm[(m,)](x.contiguous(), w.contiguous(), b.contiguous(), y, mean, rstd, n, 128)
    return y, mean, rstd


def layer_norm_backward(dy, x, w, b, y, mean, rstd):
    (m, n), dy, x = x.shape, dy.contiguous(), x.contiguous()
    dx, dw, db = x.new_empty(m, n), w.new_empty(n), b.new_empty(n)
    _layer_norm_dx[(m,)](dy, x, w.contiguous(), mean, rstd, dx, n, max(512, triton.next_power_of_2(n)))
    _layer_norm_dw[(triton.cdiv(n, 128),)](dy, x, mean, rstd, dw, db, m, n, 128)
    return dx, dw, db


@jit
def _rms_norm(X, W, Y, RSTD, n, stride_xm, stride_xn, BLOCK: tl.constexpr):
    row, col = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(X + row * stride_xm + col * stride_xn, mask=col < n, other=0.0).to(tl.float32)
    w = tl.load(W + col, mask=col < n).to(tl.float32)
    rstd = tl.rsqrt(tl.sum(x * x, 0) / n + 1e-6)
    tl.store(RSTD + row, rstd)
    tl.store(Y + row * n + col, x * rstd * w, mask=col < n)


@jit
def _rms_norm_backward(DY, X, W, RSTD, DX, DW, m, n, stride_xm, stride_xn, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    w = tl.load(W + col, mask=col < n, other=0.0).to(tl.float32)
    dw = tl.zeros([BLOCK], tl.float32)
    for row in range(m):
        rstd = tl.load(RSTD + row)
        unit = tl.load(X + row * stride_xm + col * stride_xn, mask=col < n, other=0.0).to(tl.float32) * rstd
        dy = tl.load(DY + row * n + col, mask=col < n, other=0.0).to(tl.float32)
        tl.store(DX + row * n + col, rstd * (dy * w - unit * tl.sum(dy * w * unit, 0) / n), mask=col < n)
        dw += dy * unit
    tl.store(DW + col, dw, mask=col < n)


def rms_norm(x, w):
    (m, n), y, rstd = x.shape, x.new_empty(x.shape), torch.empty(len(x))
    _rms_norm[(m,)](x, w.contiguous(), y, rstd, n, *x.stride(), max(256, triton.next_power_of_2(n)))
    return y, rstd


def rms_norm_backward(dy, x, w, y, rstd):
    (m, n), dx, dw = x.shape, x.new_empty(x.shape), w.new_empty(w.shape)
    block = max(256, triton.next_power_of_2(n))
    _rms_norm_backward[(1,)](dy.contiguous(), x, w.contiguous(), rstd, dx, dw, m, n, *x.stride(), block)
    return dx, dw


@jit
def _add_rms_norm(X, R, W, Y, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    squares = tl.zeros([BLOCK], tl.float32)
    for step in range(tl.cdiv(n, BLOCK)):
        col = step * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(X + row * n + col, mask=col < n, other=0.0).to(tl.float32)
        x += tl.load(R + row * n + col, mask=col < n, other=0.0).to(tl.float32)
        squares += x * x
    rstd = 1.0 / tl.sqrt(tl.sum(squares, 0) / n + 1e-6)
    for step in range(tl.cdiv(n, BLOCK)):
        col = step * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(X + row * n + col, mask=col < n).to(tl.float32)
        x += tl.load(R + row * n + col, mask=col < n).to(tl.float32)
        tl.store(Y + row * n + col, x * rstd * (1.0 + tl.load(W + col, mask=col < n).to(tl.float32)), mask=col < n)


def add_rms_norm(x, r, w):
    (m, n), y = x.shape, x.new_empty(x.shape)
    _add_rms_norm[(m,)](x.contiguous(), r.contiguous(), w.contiguous(), y, n, 128)
    return y


@jit
def _l2_norm(X, Y, n, stride_xm, stride_xn, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(X + row * stride_xm + col * stride_xn, mask=col < n, other=0.0)
        squares += x * x
    scale = tl.rsqrt(tl.sum(squares, 0) + 1e-6)
    for start in range(0, n, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(X + row * stride_xm + col * stride_xn, mask=col < n)
        tl.store(Y + row * n + col, x * scale, mask=col < n)


def l2_norm(x):
    (m, n), y = x.shape, x.new_empty(x.shape)
    _l2_norm[(m,)](x, y, n, *x.stride(), 64, num_warps=2)
    return y


KERNELS = [
    Kernel(
        layer_norm,
        lambda x, w, b: functional.layer_norm(x, w.shape, w, b, 1e-5),
        lambda m=8, n=256: normal(torch.float16, [m, n], [n], [n]),
        layer_norm_backward,
    ),
    Kernel(
        rms_norm,
        lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6),
        lambda m=8, n=256: normal(torch.bfloat16, [m, n], [n]),
        rms_norm_backward,
    ),
    Kernel(
        add_rms_norm,
        lambda x, r, w: functional.rms_norm(x + r, w.shape, 1 + w, 1e-6),
        lambda m=8, n=256: normal(torch.float16, [m, n], [m, n], [n]),
    ),
    Kernel(
        l2_norm,
        lambda x: x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt(),
        lambda m=8, n=128: normal(torch.float32, [m, n]),
    ),
]
