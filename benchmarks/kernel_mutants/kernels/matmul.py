"""Matrix products and attention."""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import torch
import triton
import triton.language as tl
from torch.nn import functional

from ..kernel import Kernel, jit, normal


@jit
def _gemv(A, X, Y, m, n, stride_am, stride_an, stride_xn, BM: tl.constexpr, BN: tl.constexpr):
    row = tl.program_id(0) * BM + tl.arange(0, BM)
    total = tl.zeros([BM, BN], tl.float32)
    for start in range(0, n, BN):
        col = start + tl.arange(0, BN)[None, :]
        a = tl.load(A + row[:, None] * stride_am + col * stride_an, mask=(row[:, None] < m) & (col < n), other=0.0)
        x = tl.load(X + col * stride_xn, mask=col < n, other=0.0)
        total += a.to(tl.float32) * x.to(tl.float32)
    tl.store(Y + row, tl.sum(total, 1), mask=row < m)


def gemv(a, x):
    (m, n), y = a.shape, a.new_empty(len(a))
    _gemv[(triton.cdiv(m, 4),)](a, x, y, m, n, *a.stride(), *x.stride(), 4, 64)
    return y


@jit
def _gemm(A, B, C, m, n, k, stride_am, stride_ak, stride_bk, stride_bn, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    col = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for step in range(tl.cdiv(k, BLOCK)):
        i = step * BLOCK + tl.arange(0, BLOCK)
        a = tl.load(A + row * stride_am + i[None, :] * stride_ak, mask=(row < m) & (i[None, :] < k), other=0.0)
        b = tl.load(B + i[:, None] * stride_bk + col * stride_bn, mask=(i[:, None] < k) & (col < n), other=0.0)
        total += tl.dot(a, b)
    tl.store(C + row * n + col, total, mask=(row < m) & (col < n))


def gemm(a, b):
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    _gemm[(triton.cdiv(m, 32), triton.cdiv(n, 32))](a, b, c, m, n, k, *a.stride(), *b.stride(), 32, num_stages=1)
    return c


def gemm_backward(dc, a, b, c):
    return gemm(dc, b.T), gemm(a.T, dc)


@jit
def _linear_relu(X, W, B, Y, m, n, k, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    col = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for start in range(0, k, BLOCK):
        i = start + tl.arange(0, BLOCK)
        x = tl.load(X + row * k + i[None, :], mask=(row < m) & (i[None, :] < k), other=0.0)
        w = tl.load(W + col * k + i[:, None], mask=(col < n) & (i[:, None] < k), other=0.0)
        total = tl.dot(x, w, total)
    b = tl.load(B + col, mask=col < n).to(tl.float32)
    tl.store(Y + row * n + col, tl.maximum(total + b, 0.0), mask=(row < m) & (col < n))


def linear_relu(x, w, b):
    (m, k), n = x.shape, len(w)
    y, grid = x.new_empty(m, n), (triton.cdiv(m, 32), triton.cdiv(n, 32))
    _linear_relu[grid](x.contiguous(), w.contiguous(), b.contiguous(), y, m, n, k, 32, num_stages=1)
    return y


@jit
def _batched_gemm(A, B, C, m, n, k, BLOCK: tl.constexpr):
    batch = tl.program_id(2)
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None]
    col = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    total = tl.zeros([BLOCK, BLOCK], tl.float32)
    for start in range(0, k, BLOCK):
        i = start + tl.arange(0, BLOCK)
        a = tl.load(A + (batch * m + row) * k + i[None, :], mask=(row < m) & (i[None, :] < k), other=0.0)
        b = tl.load(B + (batch * k + i[:, None]) * n + col, mask=(i[:, None] < k) & (col < n), other=0.0)
        total += tl.dot(a, b, input_precision="ieee")
    tl.store(C + (batch * m + row) * n + col, total, mask=(row < m) & (col < n))


def batched_gemm(a, b):
    (batch, m, k), n = a.shape, b.shape[2]
    c, grid = a.new_empty(batch, m, n), (triton.cdiv(m, 16), triton.cdiv(n, 16), batch)
    _batched_gemm[grid](a.contiguous(), b.contiguous(), c, m, n, k, 16, num_stages=1)
    return c


@jit
def _flash_attention(Q, K, V, Y, n, scale, D: tl.constexpr, BLOCK: tl.constexpr):
    first, head = tl.program_id(0) * BLOCK, tl.program_id(1) * n * D
    row, d = first + tl.arange(0, BLOCK)[:, None], tl.arange(0, D)[None, :]
    q = tl.load(Q + head + row * D + d, mask=row < n, other=0.0)
    row_max = tl.full([BLOCK], -float("inf"), tl.float32)
    total = tl.zeros([BLOCK], tl.float32)
    out = tl.zeros([BLOCK, D], tl.float32)
    for start in range(0, first + BLOCK, BLOCK):
        key = start + tl.arange(0, BLOCK)
        k = tl.load(K + head + key[:, None] * D + d, mask=key[:, None] < n, other=0.0)
        v = tl.load(V + head + key[:, None] * D + d, mask=key[:, None] < n, other=0.0)
        scores = tl.where(key[None, :] <= row, tl.dot(q, tl.trans(k)) * scale, -float("inf"))
        new_max = tl.maximum(row_max, tl.max(scores, 1))
        p = tl.exp(scores - new_max[:, None])
        decay = tl.exp(row_max - new_max)
        total = total * decay + tl.sum(p, 1)
        out = out * decay[:, None] + tl.dot(p.to(v.dtype), v)
        row_max = new_max
    tl.store(Y + head + row * D + d, out / total[:, None], mask=row < n)


def flash_attention(q, k, v):
    (heads, n, d), y = q.shape, q.new_empty(q.shape)
    q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    _flash_attention[(triton.cdiv(n, 16), heads)](q, k, v, y, n, d**-0.5, d, 16, num_warps=2, num_stages=1)
    return y


def _attention(q, k, v):
    is_future = torch.ones(q.shape[1], q.shape[1], dtype=torch.bool).triu(1)
    return (q @ k.mT * q.shape[2] ** -0.5).masked_fill(is_future, -torch.inf).softmax(-1) @ v


KERNELS = [
    Kernel(gemv, torch.matmul, lambda m=16, n=256: normal(torch.float16, [m, n], [n])),
    Kernel(gemm, torch.matmul, lambda m=32, n=32, k=128: normal(torch.float16, [m, k], [k, n]), gemm_backward),
    Kernel(
        linear_relu,
        lambda x, w, b: functional.linear(x, w, b).relu(),
        lambda m=32, n=32, k=128: normal(torch.bfloat16, [m, k], [n, k], [n]),
    ),
    Kernel(
        flash_attention,
        _attention,
        lambda heads=2, n=64: normal(torch.float16, [heads, n, 32], [heads, n, 32], [heads, n, 32]),
    ),
    Kernel(
        batched_gemm,
        torch.matmul,
        lambda batch=2, m=16, n=16, k=64: normal(torch.float32, [batch, m, k], [batch, k, n]),
    ),
]
