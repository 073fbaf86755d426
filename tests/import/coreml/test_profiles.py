"""The precisions that a package runs in, what f16's range costs it, and the memory that it takes."""

import numpy as np
import pytest
from harness import measure_command
from support.coreml_packages import WEIGHTS, mb, run_package, write_program
from support.harness import BUILD

random = np.random.default_rng(8)
X, WEIGHT, BIAS = (random.normal(size=shape).astype(np.float16) for shape in ((4, 200), (30, 200), (30,)))


def running_sums(dtype):
    sums = np.tile(BIAS, (len(X), 1)).astype(dtype)
    for column, weights in zip(X.T.astype(np.float64), WEIGHT.T, strict=True):
        sums = (sums + np.outer(column, weights)).astype(dtype)
    return sums


# Products of f16 numbers of this size, and their sums, are exact in f64.
@pytest.mark.parametrize(
    ("precision", "narrow", "wide"),
    [
        ("f64", running_sums(np.float64), running_sums(np.float64)),
        ("declared", np.float16(running_sums(np.float64)), np.float32(running_sums(np.float64))),
        ("accumulate=f32", np.float16(running_sums(np.float32)), running_sums(np.float32)),
        ("accumulate=f16", running_sums(np.float16), running_sums(np.float32)),
    ],
)
def test_a_profile_rounds_where_it_says(ulpscope, precision, narrow, wide):
    def build(x):
        widened = {"x": mb.cast(x=x, dtype="fp32"), "weight": np.float32(WEIGHT), "bias": np.float32(BIAS)}
        return mb.linear(x=x, weight=WEIGHT, bias=BIAS, name="narrow"), mb.linear(**widened, name="wide")

    write_program(ulpscope.folder / "model.mlpackage", build, {"x": X})
    results = run_package(ulpscope, "model.mlpackage", {"x": X}, "--precision", precision)
    np.testing.assert_array_equal(results["narrow"], narrow, strict=True)
    np.testing.assert_array_equal(results["wide"], wide, strict=True)
    text = ulpscope("run", "model.mlpackage", "--inputs", "inputs.npz", "--precision", precision, "-o", "y.npz").stdout
    assert ("is not bit-exact" in text) == (precision != "f64")


def test_each_operation_that_leaves_the_range_of_f16_is_reported(ulpscope):
    def build(x):
        h = mb.cast(x=x, dtype="fp16", name="narrowed")
        ordinary = mb.slice_by_size(x=h, begin=[0], size=[3])
        signs = np.float16([[200, 200, -200]])
        return (
            mb.square(x=h, name="squared"),
            mb.linear(x=ordinary, weight=signs, name="cancels"),
            # Its squares are too large for f16, but it is one operation, and only its result is stored.
            mb.layer_norm(x=ordinary, axes=[0], name="norm"),
        )

    x = np.float32([300, 200, 400, 1e-4, 1e5])
    write_program(ulpscope.folder / "model.mlpackage", build, {"x": x})
    np.save(ulpscope.folder / "x.npy", x)

    def events(precision):
        report = ulpscope.json("run", "model.mlpackage", "--inputs", "x.npy", "--precision", precision, "-o", "y.npz")
        keys = ("stage", "operator", "part", "overflow", "underflow")
        return [tuple(event[key] for key in keys) for event in report["range_events"]]

    stored = [("narrowed", "cast", "values", 1, 0), ("squared", "square", "values", 2, 1)]
    assert events("f64") == []
    assert events("declared") == stored
    assert events("accumulate=f16") == [*stored, ("cancels", "linear", "sums", 1, 0)]


def test_weights_are_widened_one_at_a_time(ulpscope):
    weight = np.eye(1024, dtype=np.float16)

    def build(x):
        for _ in range(48):
            x = mb.linear(x=x, weight=weight.copy())
        return x

    package = ulpscope.folder / "model.mlpackage"
    write_program(package, build, {"x": weight[:1]})
    np.save(ulpscope.folder / "x.npy", weight[:1])
    options = ["--inputs", ulpscope.folder / "x.npy", "-o", ulpscope.folder / "y.npy"]
    usage = measure_command(BUILD / "ulpscope", "run", package, *options)
    np.testing.assert_array_equal(np.load(ulpscope.folder / "y.npy"), weight[:1])
    # The mapped file counts once. All of it as f32 would count twice more.
    assert usage.peak_bytes < 2 * (package / WEIGHTS).stat().st_size
