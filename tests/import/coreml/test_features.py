"""What a package says beyond its operations: shapes, images, defaults, classes, states, functions and control flow."""

import numpy as np
import pytest
from support.coreml_packages import ct, edit_spec, mb, mil, run_package, write_program
from support.harness import optional_module

Image = optional_module("PIL.Image")
random = np.random.default_rng(8)
ROW = np.float32([[1, 2, 3]])


@pytest.fixture
def package(ulpscope):
    return ulpscope.folder / "model.mlpackage"


def doubled(x):
    return mb.add(x=x, y=x, name="y")


def refusal(ulpscope, inputs):
    np.savez(ulpscope.folder / "refused.npz", **inputs)
    return ulpscope.error("run", "model.mlpackage", "--inputs", "refused.npz", "-o", "out.npz")


@pytest.mark.parametrize(
    ("shape", "text"),
    [((1, ct.RangeDim(2, 5)), "f32 [1, 2..5]"), (ct.EnumeratedShapes([(1, 2), (1, 5)]), "f32 [1, 2|5]")],
)
def test_a_flexible_input_takes_what_core_ml_would(ulpscope, package, shape, text):
    write_program(package, doubled, {"x": mb.TensorSpec((1, mil.get_new_symbol()))}, inputs=[ct.TensorType("x", shape)])
    assert f"x  {text}" in ulpscope("inspect", package).stdout
    for length in (2, 5):
        assert run_package(ulpscope, package, {"x": np.ones((1, length))})["y"].tolist() == [[2] * length]
    assert "Core ML would refuse it" in refusal(ulpscope, {"x": np.ones((1, 6))})


def write_for_image(package, layout, **options):
    channels = 1 if layout == "G" else 3
    image = ct.ImageType("x", (1, channels, 4, 6), color_layout=layout, **options)
    write_program(package, doubled, {"x": mb.TensorSpec((1, channels, 4, 6))}, inputs=[image], pass_pipeline=None)


@pytest.mark.parametrize(
    ("layout", "mode", "planes"),
    [("RGB", "RGB", [0, 1, 2]), ("BGR", "RGBA", [2, 1, 0]), ("RGB", "L", [0, 0, 0]), ("G", "L", [0])],
)
def test_a_picture_gets_the_packages_order_scale_and_bias(ulpscope, package, layout, mode, planes):
    bias = np.float32([-1, 0.5, 2][: len(planes)])
    write_for_image(package, layout, scale=1 / 128, bias=bias.tolist() if len(bias) > 1 else float(bias[0]))
    pixels = random.integers(0, 256, (4, 6, len(mode)), np.uint8)
    Image.fromarray(pixels.squeeze()).save(ulpscope.folder / "picture.png")
    ulpscope("run", package, "--inputs", "picture.png", "-o", "y.npy")
    expected = 2 * (pixels[..., planes] / 128 + bias).transpose(2, 0, 1)[None]
    np.testing.assert_array_equal(np.load(ulpscope.folder / "y.npy"), expected)


def test_a_picture_of_another_size_or_range_is_pointed_out(ulpscope, package):
    write_for_image(package, "BGR")
    assert "a BGR image" in ulpscope("inspect", package).stdout
    assert "is 4 wide and 6 high" in refusal(ulpscope, {"x": np.zeros((6, 4, 3), np.uint8)})
    np.save(ulpscope.folder / "scaled.npy", random.random((1, 3, 4, 6)))
    assert "from 0 to 255" in ulpscope("run", package, "--inputs", "scaled.npy", "-o", "y.npy").stdout


def test_an_optional_input_has_its_default(ulpscope, package):
    inputs = [ct.TensorType("x", ROW.shape), ct.TensorType("shift", ROW.shape, default_value=np.full_like(ROW, 0.5))]
    write_program(package, lambda x, shift: mb.add(x=x, y=shift, name="y"), {"x": ROW, "shift": ROW}, inputs=inputs)
    np.testing.assert_array_equal(run_package(ulpscope, package, {"x": ROW})["y"], ROW + 0.5)


@pytest.mark.parametrize(("labels", "best"), [(["cat", "dog", "eel"], 2), ([7, 8, 9], 9)])
def test_a_classifier_gives_its_label_and_probabilities(ulpscope, package, labels, best):
    write_program(package, lambda x: mb.softmax(x=x), {"x": ROW}, classifier_config=ct.ClassifierConfig(labels))
    results = run_package(ulpscope, package, {"x": ROW})
    assert results["classLabel"] == best
    np.testing.assert_allclose(results["classLabel_probs"], np.exp(ROW[0]) / np.exp(ROW).sum(), 1e-6)


def test_a_state_starts_as_zeros_and_can_be_carried_over(ulpscope, package):
    def accumulate(x, total):
        return doubled(mb.coreml_update_state(state=total, value=mb.add(x=mb.read_state(input=total), y=x)))

    x = np.float16(ROW)
    write_program(package, accumulate, {"x": x, "total": mb.StateTensorSpec(x.shape, mil.types.fp16)})
    first = run_package(ulpscope, package, {"x": x}, "--stages", "y", "--stages", "*.updated")
    second = run_package(ulpscope, package, {"x": x, "total": first["total.updated"]})
    np.testing.assert_array_equal([first["y"], second["y"]], [2 * x, 4 * x])


def test_a_function_is_chosen_by_name(ulpscope, package):
    functions = ct.utils.MultiFunctionDescriptor()
    for name, build in (("twice", doubled), ("squared", lambda x: mb.square(x=x, name="y"))):
        write_program(ulpscope.folder / f"{name}.mlpackage", build, {"x": ROW})
        functions.add_function(str(ulpscope.folder / f"{name}.mlpackage"), "main", name)
    functions.default_function_name = "twice"
    ct.utils.save_multifunction(functions, str(package))
    np.testing.assert_array_equal(run_package(ulpscope, package, {"x": ROW})["y"], 2 * ROW)
    np.testing.assert_array_equal(run_package(ulpscope, package, {"x": ROW}, "--set", "function=squared")["y"], ROW**2)
    assert "squared, twice" in ulpscope("inspect", package).stdout
    assert "squared, twice" in ulpscope.error("inspect", package, "--set", "function=main")


def test_only_the_branch_that_is_taken_runs(ulpscope, package):
    def lookup(x, index):
        def inside():
            return mb.gather(x=x, indices=index, axis=1)

        def outside():
            return mb.fill(shape=[1, 1], value=-1.0)

        is_inside = mb.squeeze(x=mb.less(x=index, y=3))
        return mb.identity(x=mb.cond(pred=is_inside, _true_fn=inside, _false_fn=outside), name="y")

    write_program(package, lookup, {"x": ROW, "index": np.int32([0])})
    assert [run_package(ulpscope, package, {"x": ROW, "index": [i]})["y"].item() for i in (1, 5)] == [2, -1]


def write_doubling_loop(package, goes_on, **options):
    def build(x):
        _, y = mb.while_loop(
            _cond=lambda i, y: goes_on(i, x, y),
            _body=lambda i, y: (mb.add(x=i, y=1), mb.add(x=y, y=y)),
            loop_vars=(0, x),
        )
        return mb.identity(x=y, name="y")

    inputs = [ct.TensorType("x", [ct.RangeDim(1, 9)])]
    write_program(package, build, {"x": mb.TensorSpec([mil.get_new_symbol()])}, inputs=inputs, **options)


def test_a_loop_runs_a_fixed_number_of_times(ulpscope, package):
    write_doubling_loop(package, lambda i, x, y: mb.less(x=i, y=5))
    assert run_package(ulpscope, package, {"x": ROW[0]})["y"].tolist() == [32, 64, 96]


def test_a_loop_runs_as_often_as_a_shape_says(ulpscope, package):
    write_doubling_loop(package, lambda i, x, y: mb.less(x=i, y=mb.reduce_sum(x=mb.shape(x=mb.relu(x=x)))))
    for length in (1, 4):
        assert run_package(ulpscope, package, {"x": np.ones(length)})["y"].tolist() == [2**length] * length


def test_a_loop_that_rounding_could_lengthen_is_refused(ulpscope, package):
    write_doubling_loop(package, lambda i, x, y: mb.less(x=mb.reduce_sum(x=y), y=100.0))
    assert "depends on floating-point values" in refusal(ulpscope, {"x": ROW[0]})


def test_a_loop_without_end_is_refused(ulpscope, package):
    write_doubling_loop(package, lambda i, x, y: mb.greater_equal(x=i, y=0))
    assert "once its loops are unrolled" in refusal(ulpscope, {"x": ROW[0]})


def test_a_result_must_have_the_declared_shape(ulpscope, package):
    def widen(spec):
        block = spec.mlProgram.functions["main"].block_specializations["CoreML8"]
        block.operations[-1].outputs[0].type.tensorType.dimensions[1].constant.size = 4

    write_program(package, doubled, {"x": ROW})
    edit_spec(package, widen)
    assert "the result is f32 [1, 3], but the package declares f32 [1, 4]" in refusal(ulpscope, {"x": ROW})
