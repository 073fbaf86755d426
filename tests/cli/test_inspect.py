import numpy as np
import pytest


def inspected(ulpscope, array, *options):
    np.save(ulpscope.folder / "x.npy", array)
    return ulpscope.json("inspect", "x.npy", *options)["tensors"][0]


def test_the_summary_is_of_the_finite_values(ulpscope):
    tensor = inspected(ulpscope, [0.1, np.nan, -3, 0, np.inf, -np.inf])
    assert (tensor["min"], tensor["max"], tensor["mean"]) == (-3, 0.1, pytest.approx(-2.9 / 3))
    assert (tensor["zeros"], tensor["nans"], tensor["infinities"]) == (1, 1, 2)


def test_the_mean_does_not_overflow_and_nothing_has_none(ulpscope):
    assert inspected(ulpscope, [1e308] * 4)["mean"] == 1e308
    assert inspected(ulpscope, [])["mean"] == "nan"


def test_the_summary_does_not_depend_on_threads(ulpscope):
    array = np.random.default_rng(8).standard_normal(9_000_000, np.float32)
    tensor = inspected(ulpscope, array, "--threads", 1)
    assert tensor == inspected(ulpscope, array, "--threads", 3)
    assert (tensor["max"], tensor["mean"]) == (array.max(), pytest.approx(array.mean(dtype=np.float64), rel=1e-9))


@pytest.mark.parametrize(("value", "fits"), [(1.125, "e4m3"), (1 + 2**-7, "bf16"), (1 + 2**-10, "f16"), (0.1, None)])
def test_widened_values_show_the_format_that_they_fit(ulpscope, value, fits):
    assert inspected(ulpscope, np.float32([1, value])).get("fits") == fits


def test_the_table(ulpscope, tmp_path):
    np.savez(tmp_path / "x.npz", ids=[7, 50257], out=np.float32([[0.1, np.nan], [-2, 4]]).T, cache=np.zeros(3))
    assert ulpscope("inspect", "x.npz").stdout.splitlines() == [
        "3 tensors, in the order of writing",
        "",
        "  name   format  shape   min    max       mean",
        "  ids    i64     [2]       7  50257  2.513e+04",
        "  out    f32     [2, 2]   -2      4        0.7  strided, 1 NaN",
        "  cache  f64     [3]       0      0          0  all zero",
    ]


def test_a_name_cannot_steer_the_terminal(ulpscope, tmp_path):
    np.savez(tmp_path / "x.npz", **{"\x1b[2J<script>\n": 1.0})
    assert r"\x1b[2J<script>\x0a" in ulpscope("inspect", "x.npz").stdout
    assert ulpscope.json("inspect", "x.npz")["tensors"][0]["name"] == "\x1b[2J<script>\n"
