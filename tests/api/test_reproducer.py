"""--reproducer: what it writes must run in onnxruntime, and fail or pass as the stage did."""

import shlex

import numpy as np
import pytest
from support.harness import optional_module
from support.naf_port import Port, random_checkpoint, random_inputs
from support.onnx_models import graph, model, node, onnx

onnxruntime = optional_module("onnxruntime")


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def gelu_tanh(x):
    return 0.5 * x * (1 + np.tanh(np.float32(np.sqrt(2 / np.pi)) * (x + np.float32(0.044715) * x**3)))


def check(ulpscope, source, inputs, dump, *options, status=1, folder="case"):
    onnx.save(source, ulpscope.folder / "model.onnx")
    np.savez(ulpscope.folder / "inputs.npz", **inputs)
    np.savez(ulpscope.folder / "dump.npz", **dump)
    command = ("check", "model.onnx", "dump.npz", "--inputs", "inputs.npz", "--reproducer", folder)
    return ulpscope.json(*command, *(options or ("--precision", "f32")), status=status)


class Case:
    """A reproducer that ONNX's checker accepts, and whose expected output onnxruntime computes."""

    def __init__(self, ulpscope, tolerance=1e-5):
        self.folder = ulpscope.folder / "case"
        self.ulpscope = type(ulpscope)(self.folder)
        path = self.folder / "model.onnx"
        onnx.checker.check_model(path, full_check=True)
        self.graph = onnx.load(path, load_external_data=False).graph
        self.operators = [entry.op_type for entry in self.graph.node]
        self.inputs = dict(np.load(self.folder / "inputs.npz")) if self.graph.input else {}
        ((self.name, self.expected),) = np.load(self.folder / "expected.npz").items()
        (self.result,) = onnxruntime.InferenceSession(path).run(None, self.inputs)
        assert self.result.dtype == self.expected.dtype
        np.testing.assert_allclose(self.result, self.expected, rtol=tolerance, atol=tolerance)

    def check(self, port, status):
        """By the command in its README."""
        _, *command = shlex.split((self.folder / "README.md").read_text().splitlines()[-1])
        np.savez(self.folder / "fixed.npz", **{self.name: self.result})
        return self.ulpscope.json(*(port if word == "port.npz" else word for word in command), status=status)


@pytest.fixture
def perceptron():
    """Three layers, and a port whose second has the wrong GELU."""
    weights = {f"w{i}": normal(i, 16, 16) / 4 for i in range(3)}
    x = normal(3, 9, 16)
    nodes = [
        node("MatMul", ["x", "w0"], ["first"]),
        node("MatMul", ["first", "w1"], ["product"]),
        node("Gelu", ["product"], ["second"]),
        node("MatMul", ["second", "w2"], ["y"]),
    ]
    dump = {"first": x @ weights["w0"]}
    dump["second"] = gelu_tanh(dump["first"] @ weights["w1"])
    dump["y"] = dump["second"] @ weights["w2"]
    return model(nodes, ["y"], {"x": x}, weights, opset=20), {"x": x}, dump


@pytest.mark.parametrize("rule", [("--precision", "f32"), ("--rtol", "1e-5", "--atol", "1e-5"), ("--allow-missing",)])
def test_writes_the_failing_stage_alone(ulpscope, perceptron, rule):
    report = check(ulpscope, *perceptron, *rule)
    assert 'wrote "second" to case' in report["notes"][0]
    case = Case(ulpscope)
    assert case.operators == ["MatMul", "Gelu"]
    assert [weight.name for weight in case.graph.initializer] == ["w1"]
    np.testing.assert_array_equal(case.inputs.pop("first"), perceptron[2]["first"])
    assert not case.inputs
    again = case.check("port.npz", status=1)
    assert again["first_difference"] == "second"
    if "--rtol" not in rule:
        assert again["stages"][0]["causes"][0]["kind"] == "gelu_tanh"
    case.check("fixed.npz", status=0)


def test_gives_a_raw_f16_dump_the_types_and_shapes_of_the_model(ulpscope, perceptron):
    source, inputs, dump = perceptron
    onnx.save(source, ulpscope.folder / "model.onnx")
    np.savez(ulpscope.folder / "inputs.npz", **inputs)
    (ulpscope.folder / "dump").mkdir()
    for name, values in (dump | {"y": -dump["y"]}).items():
        values.astype(np.float16).tofile(ulpscope.folder / "dump" / f"{name}.bin")
    options = ("--inputs", "inputs.npz", "--precision", "f16", "--ignore", "second", "--reproducer", "case")
    ulpscope("check", "model.onnx", "dump", *options, status=1)
    case = Case(ulpscope)
    np.testing.assert_array_equal(
        case.inputs["first"], dump["first"].astype(np.float16).astype(np.float32), strict=True
    )
    case.check("port.npz", status=1)


def test_a_shape_does_not_bring_in_the_stage_that_it_was_read_from(ulpscope):
    x = normal(0, 4, 6)
    nodes = [
        node("Exp", ["x"], ["early"]),
        node("Shape", ["early"], ["shape"]),
        node("Flatten", ["early"], ["flat"], axis=0),
        node("Reshape", ["flat", "shape"], ["back"]),
        node("Split", ["back"], ["left", "right"], axis=1, num_outputs=2),
        node("TopK", ["right", "k"], ["top", "places"]),
        node("Cast", ["places"], ["y"], to=onnx.TensorProto.INT32),
    ]
    source = model(nodes, ["y"], {"x": x}, {"k": [2]})
    check(ulpscope, source, {"x": x}, {"flat": np.exp(x).reshape(1, -1), "y": np.zeros((4, 2), np.int32)})
    case = Case(ulpscope)
    assert case.operators == ["Reshape", "Split", "TopK", "Cast"]
    assert list(case.inputs) == ["flat"]
    case.check("fixed.npz", status=0)


@pytest.mark.parametrize(("condition", "operator"), [(True, "Tanh"), (False, "Sigmoid")])
def test_keeps_the_branch_that_was_taken(ulpscope, condition, operator):
    inputs = {"x": normal(0, 5, 8), "c": np.array(condition)}
    branches = {
        "then_branch": graph([node("Tanh", ["x"], ["a"])], ["a"]),
        "else_branch": graph([node("Sigmoid", ["x"], ["b"])], ["b"]),
    }
    check(ulpscope, model([node("If", ["c"], ["y"], **branches)], ["y"], inputs), inputs, {"y": inputs["x"]})
    assert Case(ulpscope).operators == [operator, "Identity"]


def test_writes_every_kind_of_attribute_and_packed_weights(ulpscope):
    inputs = {"x": normal(0, 3, 1, 5), "gain": np.array(2, np.float32)}
    weights = {"scale": np.float32(0.1), "r": normal(1, 1, 3, 1), "shape": [3, 1, 1, 3]}
    nodes = [
        node("DequantizeLinear", ["codes", "scale"], ["w"]),
        node("GRU", ["x", "w", "r"], ["h"], hidden_size=1, activations=["Sigmoid", "Tanh"], direction="reverse"),
        node("ConstantOfShape", ["shape"], ["fill"], value=onnx.numpy_helper.from_array(np.float32([0.5]))),
        node("Sum", ["h", "fill", "gain"], ["sum"]),
        node("Transpose", ["sum"], ["turned"], perm=[3, 1, 2, 0]),
        node("LeakyRelu", ["turned"], ["y"], alpha=0.125),
    ]
    source = model(nodes, ["y"], inputs, weights, opset=21)
    source.graph.initializer.append(onnx.helper.make_tensor("codes", onnx.TensorProto.INT4, (1, 3, 5), range(-7, 8)))
    check(ulpscope, source, inputs, {"y": np.zeros((3, 1, 1, 3), np.float32)})
    case = Case(ulpscope)
    assert [entry.attribute for entry in case.graph.node] == [entry.attribute for entry in nodes]
    (original,) = onnxruntime.InferenceSession(source.SerializeToString()).run(None, inputs)
    np.testing.assert_array_equal(case.result, original)


def test_keeps_large_weights_beside_the_model(ulpscope, perceptron):
    inputs = {"ids": np.array([3, 16999])}
    table = np.arange(17000 * 1024, dtype=np.float32).reshape(17000, 1024)
    source = model([node("Gather", ["table", "ids"], ["y"])], ["y"], inputs, {"table": table})
    check(ulpscope, source, inputs, {"y": table[:2]}, "--exact")
    case = Case(ulpscope)
    assert (case.folder / "model.onnx").stat().st_size < 1000
    case.check("fixed.npz", status=0)
    # The next reproducer takes its place, whole.
    check(ulpscope, *perceptron)
    assert Case(ulpscope).name == "second"
    assert not (case.folder / "model.onnx.data").exists()


@pytest.mark.parametrize(
    ("mistake", "inputs"),
    [
        ("four_groups", ["encoder.0"]),
        ("rope_without_half", ["encoded"]),
        ("uv_swapped", ["t8.k", "t8.q", "uv", "values"]),
    ],
)
def test_cuts_a_stage_from_a_built_in_model(ulpscope, mistake, inputs):
    checkpoint, given = random_checkpoint(0), random_inputs(5, 6, grid=2, channels=8, points=9)
    port = Port(checkpoint, mistake=mistake)
    port.run(given, [8])
    for name, tensors in (("weights", checkpoint), ("inputs", given), ("dump", port.stages)):
        np.savez(ulpscope.folder / name, **tensors)
    options = ("--inputs", "inputs.npz", "--set", "targets=8", "--precision", "f32", "--reproducer", "case")
    ulpscope("check", "naf-guide:weights.npz", "dump.npz", *options, status=1)
    case = Case(ulpscope)
    assert sorted(case.inputs) == inputs
    case.check("port.npz", status=1)
    case.check("fixed.npz", status=0)


def test_writes_nothing_without_a_computed_stage_that_fails(ulpscope, perceptron):
    source, inputs, dump = perceptron
    options = ("--precision", "f32", "--allow-missing")
    report = check(ulpscope, source, inputs, {"first": dump["first"]}, *options, status=0)
    assert "no computed stage fails" in report["notes"][0]
    report = check(ulpscope, source, inputs, {"x": 2 * inputs["x"]}, *options)
    assert '"x" is an input or a weight' in report["notes"][0]
    assert not (ulpscope.folder / "case").exists()


def test_names_that_look_like_paths_still_feed_onnxruntime(ulpscope):
    x = normal(0, 9, 16)
    nodes = [node("Neg", ["x"], ["/a.0/Neg"]), node("Exp", ["/a.0/Neg"], ["/a.0/Exp"])]
    check(ulpscope, model(nodes, ["/a.0/Exp"], {"x": x}), {"x": x}, {"/a.0/Neg": -x, "/a.0/Exp": np.exp(x)})
    case = Case(ulpscope)
    assert (list(case.inputs), case.name) == (["_a_0_Neg"], "_a_0_Exp")
    case.check("fixed.npz", status=0)


def test_replaces_no_file_of_the_user(ulpscope, perceptron):
    assert "would replace ./model.onnx" in check(ulpscope, *perceptron, status=2, folder=".")["error"]
    assert "not a folder" in check(ulpscope, *perceptron, status=2, folder="dump.npz")["error"]
    (ulpscope.folder / "case").mkdir()
    (ulpscope.folder / "case" / "README.md").write_text("Mine")
    assert "it did not write" in check(ulpscope, *perceptron, status=2)["error"]
    assert [path.read_text() for path in (ulpscope.folder / "case").iterdir()] == ["Mine"]

    check(ulpscope, *perceptron, folder="new/case")
    own = ("new/case/model.onnx", "new/case/port.npz", "--inputs", "new/case/inputs.npz")
    assert "would overwrite the input" in ulpscope.error("check", *own, "--reproducer", "new/case")
