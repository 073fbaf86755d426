"""Quantisers that ports use, each from f32 weights [outputs, inputs] to their dequantised values."""

import numpy as np
from support.gguf_files import gguf
from support.harness import optional_module

ml_dtypes = optional_module("ml_dtypes")

# The quantiles of a normal distribution that QLoRA uses.
NF4 = np.float32(
    [
        -1,
        -0.6962,
        -0.5251,
        -0.3949,
        -0.2844,
        -0.1848,
        -0.0911,
        0,
        0.0796,
        0.1609,
        0.2461,
        0.3379,
        0.4407,
        0.5626,
        0.723,
        1,
    ]
)


def through(dtype):
    return lambda w: w.astype(dtype).astype(np.float32)


def in_groups(length, quantise):
    """A length of -1 is a row, and None the whole tensor."""
    return lambda w: quantise(
        w.reshape(-1, w.size if length is None else w.shape[-1] if length < 0 else length)
    ).reshape(w.shape)


def scaled(largest, to_code):
    def quantise(w):
        scale = np.abs(w).max(1, keepdims=True) / np.float32(largest)
        return (to_code(w / scale) * scale).astype(np.float32)

    return quantise


def affine(levels):
    def quantise(w):
        least = w.min(1, keepdims=True)
        step = np.ptp(w, 1, keepdims=True) / np.float32(levels - 1)
        return np.round((w - least) / step) * through(np.float16)(step) + through(np.float16)(least)

    return quantise


def nearest_of(levels):
    return lambda w: levels[np.abs(w[..., None] - levels).argmin(-1)]


def palette(w):
    """64 levels from a few rounds of k-means."""
    levels = np.linspace(w.min(), w.max(), 64, dtype=np.float32)
    for _ in range(5):
        codes = np.searchsorted((levels[1:] + levels[:-1]) / 2, w.ravel())
        counts = np.bincount(codes)
        levels = (np.bincount(codes, w.ravel())[counts > 0] / counts[counts > 0]).astype(np.float32)
    return nearest_of(levels)(w)


def ggml(name):
    kind = gguf.GGMLQuantizationType[name]
    return lambda w: gguf.dequantize(gguf.quantize(w, kind), kind)


QUANTISERS = {
    "f16": through(np.float16),
    "bf16": through(ml_dtypes.bfloat16),
    "bf16_truncated": lambda w: (w.view(np.uint32) & 0xFFFF0000).view(np.float32),
    "f16_then_bf16": lambda w: through(ml_dtypes.bfloat16)(through(np.float16)(w)),
    "int8_tensor": in_groups(None, scaled(127, np.round)),
    "int8_rows": in_groups(-1, scaled(127, np.round)),
    "int8_rows_as_bf16": lambda w: through(ml_dtypes.bfloat16)(in_groups(-1, scaled(127, np.round))(w)),
    "int8_columns": lambda w: in_groups(-1, scaled(127, np.round))(w.T).T,
    "int4_groups": in_groups(128, affine(16)),
    "nf4": in_groups(64, scaled(1, nearest_of(NF4))),
    "e4m3_tensor": in_groups(None, scaled(448, through(ml_dtypes.float8_e4m3fn))),
    "palette": palette,
} | {name: ggml(name) for name in ("Q8_0", "Q5_0", "Q5_1", "Q4_0", "Q4_1", "MXFP4")}
