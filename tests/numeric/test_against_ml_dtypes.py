"""Every code of every narrow format, and every boundary between two codes, through `convert`."""

import numpy as np
import pytest
from support.harness import optional_module
from support.tensor_files import read_one

ml_dtypes = optional_module("ml_dtypes")

FLOATS = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "e2m1": ml_dtypes.float4_e2m1fn,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e3m2": ml_dtypes.float6_e3m2fn,
    "e8m0": ml_dtypes.float8_e8m0fnu,
}
INTEGERS = {"i4": ml_dtypes.int4, "u4": ml_dtypes.uint4, "i2": ml_dtypes.int2, "u2": ml_dtypes.uint2}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def every_code(name):
    if name == "tf32":  # ml_dtypes lacks it: an f32 whose low 13 bits are zero.
        return (np.arange(1 << 19, dtype=np.uint32) << 13).view(np.float32)
    dtype = np.dtype((FLOATS | INTEGERS)[name])
    bits = (ml_dtypes.finfo if name in FLOATS else ml_dtypes.iinfo)(dtype).bits
    return np.arange(1 << bits, dtype=f"u{dtype.itemsize}").view(dtype)


def magnitudes(name):
    """In order, which is also the order of their codes."""
    values = every_code(name).astype(np.float64)
    return np.unique(np.abs(values[np.isfinite(values)]))


def boundaries(grid, dtype):
    """Each value and each midpoint, with their neighbours in `dtype`, in both signs."""
    points = np.concatenate([grid, (grid[:-1] + grid[1:]) / 2]).astype(dtype)
    points = np.concatenate([points, np.nextafter(points, dtype(0)), np.nextafter(points, dtype(np.inf))])
    return np.concatenate([points, -points])


def rounded(ulpscope, values, name, *options):
    np.save(ulpscope.folder / "values.npy", values)
    ulpscope("convert", "values.npy", "codes.bin", "--dtype", name, *options)
    return np.fromfile(ulpscope.folder / "codes.bin", every_code(name).dtype).astype(np.float64)


def assert_identical(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize("name", [*FLOATS, "tf32", *INTEGERS])
def test_every_code_decodes_to_its_value_and_back(ulpscope, tmp_path, name):
    codes = every_code(name)
    codes.tofile(tmp_path / "all.bin")
    values = codes.astype(np.float64)
    assert_identical(read_one(ulpscope, f"all.bin:{name}", "--dtype", "f64"), values)
    assert_identical(rounded(ulpscope, values, name), values)


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("name", FLOATS)
def test_nearest_even_is_that_of_ml_dtypes(ulpscope, name, source):
    grid = magnitudes(name)
    beyond = 2 * grid[-1] if name == "e8m0" else 2 * grid[-1] - grid[-2]
    special = np.float32([0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 3e38, 1e-45])
    values = np.concatenate([boundaries(np.append(grid, beyond), source), special])
    assert_identical(rounded(ulpscope, values, name), values.astype(FLOATS[name]).astype(np.float64))


@pytest.mark.parametrize("mode", ["nearest_even", "nearest_away", "toward_zero"])
@pytest.mark.parametrize("name", [*FLOATS, "tf32"])
def test_each_mode_picks_its_neighbour_straight_from_f64(ulpscope, name, mode):
    grid = magnitudes(name)
    values = np.append(boundaries(grid, np.float64), [1e300, -1e300, np.inf, -np.inf])
    values = values[values > 0] if name == "e8m0" else values
    size = np.clip(np.abs(values), grid[0], grid[-1])
    below = np.searchsorted(grid, size, side="right") - 1
    above = np.minimum(below + 1, len(grid) - 1)
    middle = (grid[below] + grid[above]) / 2
    # The significand of e8m0 is always 1, which is odd.
    tie_goes_up = mode == "nearest_away" or name == "e8m0" or below % 2 == 1
    up = (mode != "toward_zero") & ((size > middle) | ((size == middle) & tie_goes_up))
    expected = np.copysign(grid[np.where(up, above, below)], values)
    if name.endswith("fnuz"):
        expected[expected == 0] = 0
    assert_identical(rounded(ulpscope, values, name, "--rounding", mode, "--saturate"), expected)


@pytest.mark.parametrize("name", FLOATS)
def test_toward_zero_never_overflows_a_finite_value(ulpscope, name):
    result = rounded(ulpscope, np.array([1e300, np.inf]), name, "--rounding", "toward_zero")
    assert_identical(result, np.array([magnitudes(name)[-1], np.float32(np.inf).astype(FLOATS[name])], np.float64))


@pytest.mark.parametrize("name", FLOATS)
def test_the_names_of_ml_dtypes_are_aliases(ulpscope, tmp_path, name):
    np.save(tmp_path / "x.npy", np.ones(1))
    result = ulpscope.json("convert", "x.npy", "y.bin", "--dtype", np.dtype(FLOATS[name]).name)
    assert result["tensors"][0]["format"] == name
