"""Compressed weights, bit for bit: each form against NumPy, and coremltools' optimisers against its own expansion."""

import numpy as np
import pytest
from support.coreml_compression import forms_of_ios16, forms_of_ios18, halves
from support.coreml_packages import ct, mb, operations_of, read_spec, run_package, write_program

optimize = ct.optimize.coreml
X = {"x": np.zeros(1, np.float16)}


@pytest.mark.parametrize(("target", "forms"), [(ct.target.iOS16, forms_of_ios16), (ct.target.iOS18, forms_of_ios18)])
def test_each_form_expands_as_numpy_does(ulpscope, target, forms):
    expected = {}

    def build(x):
        outputs = []
        for weight, values in forms():
            name = f"form{len(expected)}_{weight.op.op_type}"
            expected[name] = values
            outputs.append(mb.identity(x=weight, name=name))
        return [*outputs, mb.identity(x=x)]

    write_program(ulpscope.folder / "forms.mlpackage", build, X, target)
    results = run_package(ulpscope, "forms.mlpackage", X)
    for name, values in expected.items():
        np.testing.assert_array_equal(results[name], values, name, strict=True)


def quantized(**options):
    config = optimize.OpLinearQuantizerConfig(**options)
    return lambda model, **joint: optimize.linear_quantize_weights(model, optimize.OptimizationConfig(config), **joint)


def palettized(**options):
    config = optimize.OpPalettizerConfig(mode="uniform", **options)
    return lambda model, **joint: optimize.palettize_weights(model, optimize.OptimizationConfig(config), **joint)


def pruned(model):
    return optimize.prune_weights(model, optimize.OptimizationConfig(optimize.OpMagnitudePrunerConfig(0.6)))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (quantized(mode="linear", dtype="int4", granularity="per_block", block_size=16), None),
        (palettized(nbits=3, granularity="per_grouped_channel", group_size=8, enable_per_channel_scale=True), None),
        (palettized(nbits=4), quantized(granularity="per_tensor")),
        (pruned, quantized()),
        (pruned, palettized(nbits=2)),
    ],
    ids=["blocks", "scaled palettes", "quantised palette", "sparse and quantised", "sparse palette"],
)
def test_an_optimised_model_equals_its_expansion_by_coremltools(ulpscope, first, second):
    def build(x):
        rows = mb.reshape(x=mb.conv(x=x, weight=halves(48, 16, 3, 3)), shape=[-1, 96])
        return mb.linear(x=rows, weight=halves(32, 96), name="y")

    inputs = {"x": halves(1, 16, 4, 5)}
    model = first(write_program(ulpscope.folder / "dense.mlpackage", build, inputs))
    model = second(model, joint_compression=True) if second else model
    model.save(str(ulpscope.folder / "small.mlpackage"))
    optimize.decompress_weights(model).save(str(ulpscope.folder / "expanded.mlpackage"))

    def is_compressed(name):
        return any(op.type.startswith("constexpr_") for op in operations_of(read_spec(ulpscope.folder / name)))

    assert is_compressed("small.mlpackage")
    assert not is_compressed("expanded.mlpackage")
    small, expanded = (
        run_package(ulpscope, f"{name}.mlpackage", inputs, "--precision", "f64")["y"] for name in ("small", "expanded")
    )
    np.testing.assert_array_equal(small, expanded)
