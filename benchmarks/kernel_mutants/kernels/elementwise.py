"""Activations and other kernels that work on one element at a time."""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import torch
import triton
import triton.language as tl
from torch.nn import functional
from triton.language.extra import libdevice

from ..kernel import Kernel, jit, normal


@jit
def _scaled_add(X, R, Y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i, mask=i < n)
    r = tl.load(R + i, mask=i < n)
    tl.store(Y + i, 0.125 * x + r, mask=i < n)


def scaled_add(x, r):
    y = x.new_empty(x.shape)
    _scaled_add[(triton.cdiv(len(x), 256),)](x.contiguous(), r.contiguous(), y, len(x), 256)
    return y


@jit
def _gelu(X, Y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i, mask=i < n).to(tl.float32)
    inner = 0.7978845608028654 * (x + 0.044715 * x * x * x)
    tl.store(Y + i, x * tl.sigmoid(2.0 * inner), mask=i < n)


def gelu(x):
    y = x.new_empty(x.shape)
    _gelu[(triton.cdiv(x.numel(), 512),)](x.contiguous(), y, x.numel(), 512)
    return y


@jit
def _swiglu(A, B, Y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    a = tl.load(A + i, mask=i < n).to(tl.float32)
    b = tl.load(B + i, mask=i < n).to(tl.float32)
    tl.store(Y + i, a * tl.sigmoid(a) * b, mask=i < n)


@jit
def _swiglu_backward(DY, A, B, DA, DB, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    dy = tl.load(DY + i, mask=i < n).to(tl.float32)
    a = tl.load(A + i, mask=i < n).to(tl.float32)
    b = tl.load(B + i, mask=i < n).to(tl.float32)
    gate = tl.sigmoid(a)
    tl.store(DA + i, dy * b * gate * (1.0 + a * (1.0 - gate)), mask=i < n)
    tl.store(DB + i, dy * a * gate, mask=i < n)


def swiglu(a, b):
    y = a.new_empty(a.shape)
    _swiglu[(triton.cdiv(a.numel(), 512),)](a.contiguous(), b.contiguous(), y, a.numel(), 512)
    return y


def swiglu_backward(dy, a, b, y):
    da, db, n = a.new_empty(a.shape), b.new_empty(b.shape), a.numel()
    _swiglu_backward[(triton.cdiv(n, 512),)](dy.contiguous(), a.contiguous(), b.contiguous(), da, db, n, 512)
    return da, db


@jit
def _leaky_gate(X, V, Y, n, stride_xn, stride_vn, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i * stride_xn, mask=i < n)
    v = tl.load(V + i * stride_vn, mask=i < n)
    tl.store(Y + i, tl.where(x > 0, v, 0.01 * v), mask=i < n)


def leaky_relu(x):
    y = x.new_empty(x.shape)
    _leaky_gate[(triton.cdiv(len(x), 128),)](x, x, y, len(x), *x.stride(), *x.stride(), 128)
    return y


def leaky_relu_backward(dy, x, y):
    dx = x.new_empty(x.shape)
    _leaky_gate[(triton.cdiv(len(x), 128),)](x, dy, dx, len(x), *x.stride(), *dy.stride(), 128)
    return (dx,)


@jit
def _softplus(X, Y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i, mask=i < n)
    tl.store(Y + i, tl.maximum(x, 0.0) + libdevice.log1p(libdevice.exp(-tl.abs(x))), mask=i < n)


def softplus(x):
    assert x.is_contiguous()
    y = torch.empty_like(x)
    _softplus[(triton.cdiv(len(x), 256),)](x, y, len(x), 256)
    return y


@jit
def _bias_relu6(X, B, Y, m, n, stride_xm, stride_xn, BM: tl.constexpr, BN: tl.constexpr):
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    col = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    x = tl.load(X + row * stride_xm + col * stride_xn, mask=(row < m) & (col < n)).to(tl.float32)
    b = tl.load(B + col, mask=col < n).to(tl.float32)
    tl.store(Y + row * n + col, tl.minimum(tl.maximum(x + b, 0.0), 6.0), mask=(row < m) & (col < n))


def bias_relu6(x, b):
    (m, n), y = x.shape, x.new_empty(x.shape)
    _bias_relu6[(triton.cdiv(m, 8), triton.cdiv(n, 64))](x, b.contiguous(), y, m, n, *x.stride(), 8, 64)
    return y


@jit
def _softcap(X, Y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i, mask=i < n).to(tl.float32)
    tl.store(Y + i, 30.0 * libdevice.tanh(x / 30.0), mask=i < n)


def softcap(x):
    y = x.new_empty(x.shape)
    _softcap[(triton.cdiv(x.numel(), 256),)](x.contiguous(), y, x.numel(), 256)
    return y


@jit
def _rotary(X, C, S, Y, half, stride_xm, stride_xn, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    col = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    low = tl.load(X + row * stride_xm + col * stride_xn, mask=col < half).to(tl.float32)
    high = tl.load(X + row * stride_xm + (half + col) * stride_xn, mask=col < half).to(tl.float32)
    cos = tl.load(C + row * half + col, mask=col < half).to(tl.float32)
    sin = tl.load(S + row * half + col, mask=col < half).to(tl.float32)
    tl.store(Y + row * 2 * half + col, low * cos - high * sin, mask=col < half)
    tl.store(Y + row * 2 * half + half + col, high * cos + low * sin, mask=col < half)


def rotary(x, cos, sin):
    (m, half), y = cos.shape, x.new_empty(x.shape)
    _rotary[(m, triton.cdiv(half, 32))](x, cos.contiguous(), sin.contiguous(), y, half, *x.stride(), 32, num_warps=1)
    return y


def _rotated(x, cos, sin):
    low, high = x.chunk(2, -1)
    return torch.cat((low * cos - high * sin, high * cos + low * sin), -1)


def _rotary_inputs(tokens=16, half=32):
    angles = torch.rand(tokens, half) * 6
    return torch.randn(tokens, 2 * half).half(), angles.cos().half(), angles.sin().half()


KERNELS = [
    Kernel(scaled_add, lambda x, r: 0.125 * x + r, lambda n=1024: normal(torch.float32, [n], [n])),
    Kernel(gelu, lambda x: functional.gelu(x, approximate="tanh"), lambda m=8, n=256: normal(torch.float16, [m, n])),
    Kernel(
        swiglu,
        lambda a, b: functional.silu(a) * b,
        lambda m=8, n=256: normal(torch.bfloat16, [m, n], [m, n]),
        swiglu_backward,
    ),
    Kernel(leaky_relu, functional.leaky_relu, lambda n=1024: normal(torch.float32, [n]), leaky_relu_backward),
    Kernel(softplus, functional.softplus, lambda n=1024: normal(torch.float32, [n])),
    Kernel(bias_relu6, lambda x, b: (x + b).clamp(0, 6), lambda m=16, n=128: normal(torch.float16, [m, n], [n])),
    Kernel(softcap, lambda x: 30 * (x / 30).tanh(), lambda m=8, n=256: normal(torch.bfloat16, [m, n])),
    Kernel(rotary, _rotated, _rotary_inputs),
]
