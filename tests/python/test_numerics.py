"""Formats, orders, matrix units and layouts on arrays."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from support.harness import optional_module

us = optional_module("ulpscope")

RANDOM = np.random.default_rng(0)
A, B, C = (RANDOM.standard_normal(shape).astype(np.float16) for shape in [(5, 64), (64, 7), (5, 7)])


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2fnuz", "float4_e2m1fn"])
def test_formats_agree_with_ml_dtypes(name):
    dtype = getattr(ml_dtypes, name)
    values = A.astype(np.float32).T * 1.001
    expected = values.astype(dtype)
    codes = expected.view(f"u{expected.itemsize}")
    np.testing.assert_array_equal(us.round_to(values, dtype), expected.astype(np.float32), strict=True)
    np.testing.assert_array_equal(us.encode(values, name), codes, strict=True)
    for given in codes, codes.tolist():
        np.testing.assert_array_equal(us.decode(given, name), expected.astype(np.float32), strict=True)


def test_rounding_modes_and_saturation():
    assert us.round_to([1.9, -1.9], "e2m1", rounding="toward_zero").tolist() == [1.5, -1.5]
    assert np.isnan(us.round_to(500.0, "e4m3"))
    assert us.round_to(500.0, "e4m3", saturate=True) == 448
    assert us.round_to(1 + 2**-11 + 2**-30, "tf32") == 1 + 2**-10


def test_fma_rounds_once():
    a, b = np.float32(1 + 2**-23), np.float32(2**-24 - 2**-47)
    c = np.array([1 + 2**-23, 3], np.float32)
    # Just below a tie, onto which the sum in f64 is rounded.
    assert Fraction(float(a)) * Fraction(float(b)) == Fraction(1, 2**24) - Fraction(1, 2**70)
    assert np.float32(float(a) * float(b) + float(c[0])) != c[0]
    np.testing.assert_array_equal(us.fma(a, b, c), c, strict=True)
    np.testing.assert_array_equal(us.fma(A, 2, A[0], "f16"), (A * 2.0).astype(np.float16) + A[0], strict=True)


def warp_sum(terms):
    """For f16 terms along the last axis, in NumPy's own f16 arithmetic."""
    lanes = terms[..., :32] + terms[..., 32:]
    while lanes.shape[-1] > 1:
        lanes = np.add(*np.split(lanes, 2, axis=-1))
    return lanes[..., 0]


def test_sums_keep_their_order():
    sequential = np.zeros(7, np.float16)
    for row in B:
        sequential += row
    np.testing.assert_array_equal(us.ordered_sum(B, "f16", axis=0), sequential, strict=True)
    np.testing.assert_array_equal(us.ordered_sum(A, "f16", "lanes:32"), warp_sum(A), strict=True)
    assert us.ordered_sum(A[:, :0]).tolist() == [0] * 5


def test_products_keep_their_order():
    product = us.ordered_matmul(A, B, C, format="f16", order="lanes:32", fused=False)
    np.testing.assert_array_equal(product, warp_sum(A[:, None] * B.T) + C, strict=True)


def test_a_matrix_unit_gives_the_commands_bits(ulpscope, tmp_path):
    for name, matrix in zip("abc", (A, B, C.astype(np.float32)), strict=True):
        np.save(tmp_path / name, matrix)
    ulpscope("mma", "gemm", "a.npy", "b.npy", "c.npy", "--unit", "hopper", "-o", "d.npy")
    d = us.mma(A, np.asfortranarray(B), C.astype(np.float32), unit="hopper")
    np.testing.assert_array_equal(d, np.load(tmp_path / "d.npy"), strict=True)
    assert (d != us.mma(A, B, C.astype(np.float32), unit="volta")).any()


def test_fp8_operands_may_be_typed_values_or_codes():
    a, b = A.astype(ml_dtypes.float8_e4m3fn), B.astype(ml_dtypes.float8_e4m3fn)
    d = us.mma(a, b, unit="ada")
    np.testing.assert_allclose(d, a.astype(float) @ b.astype(float), atol=0.02)
    np.testing.assert_array_equal(us.mma(us.round_to(A, "e4m3"), us.encode(B, "e4m3"), unit="ada", format="e4m3"), d)


def test_a_layout_packs_as_the_command_does(ulpscope, tmp_path):
    weights = RANDOM.integers(-1, 2, (48, 96), np.int8)
    np.save(tmp_path / "w.npy", weights)
    ulpscope("layout", "pack", "bitnet-w2a8", "w.npy", "-o", "packed.npy")
    packed = us.pack(weights, "bitnet-w2a8")
    np.testing.assert_array_equal(packed, np.load(tmp_path / "packed.npy"), strict=True)
    np.testing.assert_array_equal(us.unpack(packed, "bitnet-w2a8", weights.shape), weights)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: us.round_to(A, "f17"), '"f17" is not a number format'),
        (lambda: us.round_to(A, "f16", rounding="up"), "--rounding takes one of"),
        (lambda: us.decode([1, 256], "e4m3"), "256 is not a bit pattern of e4m3"),
        (lambda: us.fma(0.1, 1, 1), "holds values that f32 does not"),
        (lambda: us.ordered_sum(A, "i32"), "floating-point format"),
        (lambda: us.ordered_sum(A, order="lanes:3"), "lanes"),
        (lambda: us.ordered_matmul(A, A), "Is B transposed"),
        (lambda: us.ordered_matmul(A, B, C.T), r"C is \[7, 5\]"),
        (lambda: us.mma(A, B, unit="hoper"), "hopper"),
        (lambda: us.mma(A, B, unit="ada", format="e4m3"), "not every value is one of e4m3"),
        (lambda: us.mma(A[0], B, unit="ada"), "a matrix has two axes"),
        (lambda: us.pack(A, "bitnet-w2a8"), "bitnet-w2a8"),
        (lambda: us.unpack(A, "bitnet-w2a8", (-16, 32)), "negative"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(us.Error, match=message):
        call()
