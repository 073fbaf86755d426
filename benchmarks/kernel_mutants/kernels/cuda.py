"""The host side of the CUDA kernels. Each kernel is in the file of its name."""
# mypy: allow-untyped-defs, allow-untyped-calls

from pathlib import Path

import torch
import triton
from torch.nn import functional

from ..kernel import Kernel, normal
from ..launch import launch

HERE = Path(__file__).parent


def tree_sum(x):
    m, n = x.shape
    return launch(HERE / "tree_sum.cu", [m], [128], [m], x, n, *x.stride())


def block_softmax(x):
    m, n = x.shape
    return launch(HERE / "block_softmax.cu", [m], [64], [m, n], x.contiguous(), n)


def block_scan(x):
    m, n = x.shape
    return launch(HERE / "block_scan.cu", [m], [64], [m, n], x.contiguous(), n)


def warp_layer_norm(x, w):
    m, n = x.shape
    return launch(HERE / "warp_layer_norm.cu", [m], [128], [m, n], x.contiguous(), w.contiguous(), n)


def tiled_gemm(a, b):
    (m, k), n = a.shape, b.shape[1]
    grid = [triton.cdiv(n, 16), triton.cdiv(m, 16)]
    return launch(HERE / "tiled_gemm.cu", grid, [16, 16], [m, n], a.contiguous(), b.contiguous(), m, n, k)


def tiled_transpose(x):
    m, n = x.shape
    grid = [triton.cdiv(n, 32), triton.cdiv(m, 32)]
    return launch(HERE / "tiled_transpose.cu", grid, [32, 8], [n, m], x, m, n, *x.stride())


def halo_conv(x, w):
    return launch(
        HERE / "halo_conv.cu", [triton.cdiv(len(x), 128)], [128], x.shape, x, w.contiguous(), len(x), *x.stride()
    )


def warp_gemv(a, x):
    m, n = a.shape
    return launch(HERE / "warp_gemv.cu", [triton.cdiv(m, 4)], [32, 4], [m], a, x.contiguous(), m, n, *a.stride())


KERNELS = [
    Kernel(tree_sum, lambda x: x.sum(-1), lambda m=8, n=512: normal(torch.float32, [m, n])),
    Kernel(block_softmax, lambda x: x.softmax(-1), lambda m=8, n=256: normal(torch.float32, [m, n])),
    Kernel(block_scan, lambda x: x.cumsum(-1), lambda m=4, n=256: normal(torch.float32, [m, n])),
    Kernel(
        warp_layer_norm,
        lambda x, w: functional.layer_norm(x, w.shape, w),
        lambda m=8, n=256: normal(torch.float16, [m, n], [n]),
    ),
    Kernel(tiled_gemm, torch.matmul, lambda m=16, n=32, k=64: normal(torch.float16, [m, k], [k, n])),
    Kernel(tiled_transpose, lambda x: x.T.contiguous(), lambda m=32, n=64: normal(torch.float32, [m, n])),
    Kernel(
        halo_conv,
        lambda x, w: functional.conv1d(x[None, None], w[None, None], padding=2)[0, 0],
        lambda n=512: normal(torch.float32, [n], [5]),
    ),
    Kernel(warp_gemv, torch.matmul, lambda m=16, n=256: normal(torch.bfloat16, [m, n], [n])),
]
