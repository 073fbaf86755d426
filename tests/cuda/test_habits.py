"""Kernels in everyday styles, under the flags that change their PTX the most, against NumPy."""

import math

import numpy as np
import pytest
from support.cuda_cases import habits
from support.harness import optional_module
from support.tensor_files import assert_same

ml_dtypes = optional_module("ml_dtypes")


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def math_library(v):
    return [
        0.5 * v * (1 + np.tanh(0.7978845608 * (v + 0.044715 * v**3))),
        0.5 * v * (1 + np.vectorize(math.erf)(v / math.sqrt(2))),
        np.log1p(np.exp(v)),
        10000 ** (-v / 8),
        np.sin(v),
        np.cos(v),
        np.log(abs(v) + 1),
        np.arctan2(v, 0.5),
        np.fmod(v, 0.75),
        np.copysign(np.floor(abs(v) * 4 + 0.5), -v) + np.floor(v) + np.clip(v, 0, 1),
        np.exp(v / 4) + np.log(1 + v * v) + np.sin(v),
    ]


def rounded_results(inputs):
    x, q, k, v, a, b, a16, b16 = (np.float64(inputs[name]) for name in ["x", "q", "k", "v", "a", "b", "a16", "b16"])
    return {
        "softmax": softmax(x),
        "norm": (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5),
        "attention": softmax(np.where(np.tri(len(q)), q @ k.T / np.sqrt(8), -np.inf)) @ v,
        "gemm": a @ b,
        "wmma": a16 @ b16,
        "math": math_library(x.ravel()),
    }


def narrow_results(a, b):
    def bf16(x):
        # Each exact value here has at most 24 bits, or lies far from a tie, so f32 does not round it twice.
        return np.float64(np.float32(x).astype(ml_dtypes.bfloat16))

    sums = a * b + np.maximum(a, 0)
    x, y = bf16(a), bf16(b)
    return {
        "halves": sums * (abs(a) > b.reshape(-1, 2)[:, ::-1].ravel()),
        "brains": np.float32(np.minimum(bf16(x * y - x), bf16(x - y))),
        "bytes": sums.astype(ml_dtypes.float8_e4m3fn).view(np.uint8),
    }


def exact_results(inputs):
    x, groups = inputs["x"].ravel(), inputs["scores"].reshape(-1, 32)
    scales = np.float32(127) / abs(groups).max(1, keepdims=True)
    return narrow_results(inputs["a16"].ravel()[:1500], inputs["b16"].ravel()[:1500]) | {
        "order": np.int32(inputs["scores"].argsort()),
        "groups": np.hstack([scales.view(np.int8), np.int8(np.rint(groups * scales))]),
        "histogram": np.int32(np.bincount(np.clip(np.int32(np.floor(x)) + 8, 0, 15), minlength=16)),
        "largest": x.max(keepdims=True),
        "positives": np.sum(x > 0, dtype=np.int32, keepdims=True),
    }


@pytest.mark.usefixtures("nvcc")
@pytest.mark.parametrize("flag", ["-O3", "-G", "--use_fast_math"])
def test_they_give_the_right_results_and_raise_no_fault(run_case, tmp_path, flag):
    inputs, results = run_case(habits([flag], tmp_path))
    for name, expected in exact_results(inputs).items():
        assert_same(results[name], expected)
    # The longest sums have 48 terms of about 1, each rounded by up to 2^-24 of a partial sum of up to 32.
    for name, expected in rounded_results(inputs).items():
        np.testing.assert_allclose(results[name], expected, rtol=1e-5, atol=1e-7 if name == "softmax" else 2e-5)
