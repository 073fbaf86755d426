"""The structure of ONNX files: order, branches, functions, external weights, origins, and what is refused."""

import numpy as np
import pytest
from support.harness import optional_module
from support.onnx_models import graph, model, node, onnx, refusal, run

X = {"x": np.float32([1, -2, 3])}
WEIGHT = {"w": np.float32([10, 20, 30])}


def function(name, inputs, outputs, nodes, **options):
    imports = [onnx.helper.make_opsetid("", 18)]
    return onnx.helper.make_function("local", name, inputs, outputs, nodes, imports, **options)


def referring(subject, name, argument):
    subject.attribute.add(name=name, ref_attr_name=argument, type=onnx.AttributeProto.FLOAT)
    return subject


def test_nodes_may_come_in_any_order(ulpscope):
    nodes = [node("Add", ["b", "a"], ["y"]), node("Relu", ["a"], ["b"]), node("Neg", ["x"], ["a"])]
    stages = run(ulpscope, model(nodes, ["y"], X), X, "--stages=all")
    assert list(stages) == ["a", "b", "y"]
    assert stages["y"].tolist() == [-1, 4, -3]


def test_a_weight_that_is_also_an_input_may_be_replaced(ulpscope):
    subject = model([node("Add", ["x", "w"], ["y"])], ["y"], X | WEIGHT, WEIGHT)
    assert run(ulpscope, subject, X)["y"].tolist() == [11, 18, 33]
    assert run(ulpscope, subject, X | {"w": X["x"]})["y"].tolist() == [2, -4, 6]


def test_every_form_of_constant_is_read(ulpscope):
    values = {"value_int": 0, "value_ints": [1, -2], "value_float": 0.5, "value_floats": [1.5]}
    results = run(ulpscope, model([node("Constant", [], [k], **{k: v}) for k, v in values.items()], list(values)))
    assert {k: v.tolist() for k, v in results.items()} == values


@pytest.mark.parametrize(("outer", "inner", "expected"), [(1, 1, [-1, 2, -3]), (0, 0, [1, 2, 3]), (0, 1, [1, 2, 3])])
def test_only_the_branch_that_is_taken_runs(ulpscope, outer, inner, expected):
    def branch(*nodes, **options):
        return graph(nodes, ["t"], **options)

    failing = branch(node("Gather", ["x", "far"], ["t"]), weights={"far": [99]})
    nested = node("If", ["inner"], ["t"], then_branch=branch(node("Neg", ["x"], ["t"])), else_branch=failing)
    choice = node("If", ["outer"], ["t"], then_branch=branch(nested), else_branch=branch(node("Abs", ["x"], ["t"])))
    inputs = X | {"outer": np.array(outer, bool), "inner": np.array(inner, bool)}
    assert run(ulpscope, model([choice], ["t"], inputs), inputs)["t"].tolist() == expected


def test_functions_are_inlined_with_their_arguments_and_defaults(ulpscope):
    leak = function(
        "Leak",
        ["a"],
        ["b", "a"],
        [node("Identity", ["a"], ["inner"]), referring(node("LeakyRelu", ["inner"], ["b"]), "alpha", "slope")],
        attribute_protos=[onnx.helper.make_attribute("slope", 0.5)],
    )
    call = referring(node("Leak", ["a"], ["b", "same"], domain="local"), "slope", "gain")
    wrapper = function("Wrapper", ["a"], ["b", "same"], [call], attributes=["gain"])
    nodes = [
        node("Wrapper", ["x"], ["given", "copy"], domain="local", gain=3.0),
        node("Wrapper", ["x"], ["default"], domain="local"),
    ]
    stages = run(ulpscope, model(nodes, ["given", "copy", "default"], X, functions=[leak, wrapper]), X, "--stages=all")
    assert [stages[name][1] for name in ("given", "default", "copy")] == [-6, -1, -2]
    assert len([name for name in stages if name.endswith("/inner")]) == 2


def external(folder, location, **entries):
    """A model in `folder` whose weight is at `location`."""
    subject = model([node("Add", ["x", "w"], ["y"])], ["y"], X, WEIGHT)
    weight = subject.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weight, location, **entries)
    weight.ClearField("raw_data")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(subject.SerializeToString())
    return folder / "model.onnx"


def test_external_weights_are_read_at_any_offset(ulpscope, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(b"abc" + WEIGHT["w"].tobytes() + b"rest")
    external(tmp_path, "data/w.bin", offset=3, length=12)
    assert run(ulpscope, "model.onnx", X)["y"].tolist() == [11, 18, 33]


def test_external_weights_are_found_in_a_hugging_face_cache(ulpscope, tmp_path):
    external(tmp_path / "blobs", "model.onnx_data").rename(tmp_path / "blobs/1f")
    WEIGHT["w"].tofile(tmp_path / "blobs/2e")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to("../blobs/1f")
    (tmp_path / "snapshot/model.onnx_data").symlink_to("../blobs/2e")
    assert run(ulpscope, "snapshot/model.onnx", X)["y"].tolist() == [11, 18, 33]


@pytest.mark.parametrize("location", ["../w.bin", "sub/../../w.bin", "{folder}/w.bin", "link.bin"])
def test_external_weights_may_not_leave_the_folder(ulpscope, tmp_path, location):
    WEIGHT["w"].tofile(tmp_path / "w.bin")
    path = external(tmp_path / "model", location.format(folder=tmp_path))
    (tmp_path / "model/link.bin").symlink_to("../w.bin")
    message = refusal(ulpscope, path, X)
    assert 'tensor "w"' in message
    assert "outside the model's folder" in message


def test_missing_or_cut_external_weights_are_named(ulpscope, tmp_path):
    path = external(tmp_path, "w.bin")
    assert 'w.bin", which cannot be found' in refusal(ulpscope, path, X)
    (tmp_path / "w.bin").write_bytes(bytes(7))
    assert "has 7 bytes. Was the copy cut short?" in refusal(ulpscope, path, X)


@pytest.mark.parametrize("operator", ["MatMul", "Gemm", "Conv", "Add"])
def test_a_required_operand_with_an_empty_name_is_refused(ulpscope, operator):
    assert "operand 0 is missing" in refusal(ulpscope, model([node(operator, ["", "x"], ["y"])], ["y"], X), X)


def test_a_file_that_is_cut_anywhere_is_refused(ulpscope, tmp_path):
    subject = model([node("Add", ["x", "w"], ["y"])], ["y"], X, WEIGHT)
    del subject.opset_import[1]
    whole = subject.SerializeToString()
    for length in range(len(whole)):
        (tmp_path / "cut.onnx").write_bytes(whole[:length])
        message = refusal(ulpscope, "cut.onnx", X)
        assert "cut.onnx" in message
        assert ("cut short" if length else "empty") in message


def test_a_model_with_the_default_versions_of_onnx_runs(ulpscope):
    subject = onnx.helper.make_model(graph([node("Neg", ["x"], ["y"])], ["y"], X))
    assert (run(ulpscope, subject, X)["y"] == -X["x"]).all()


def test_everything_unsupported_is_listed_at_once(ulpscope):
    nodes = [
        node("Det", ["x"], ["a"]),
        node("FusedGelu", ["a"], ["b"], domain="com.example"),
        node("Relu", ["b"], ["c"], leak=1.0),
        node("Cast", ["c"], ["y"], to=onnx.TensorProto.STRING),
    ]
    message = refusal(ulpscope, model(nodes, ["y"], X), X)
    assert "operators Det, com.example.FusedGelu; attribute Relu.leak; type string" in message


@pytest.mark.parametrize(
    ("nodes", "options", "words"),
    [
        ([node("Neg", ["x"], ["y"])], {"opset": 10}, "opset 10. Export the model with an opset from 11 to 29"),
        ([node("Neg", ["x"], ["y"])], {"opset": 30}, "opset 30"),
        ([node("Neg", ["a"], ["y"]), node("Add", ["x", "y"], ["a"])], {}, 'cycle: "y" needs "a", which needs "y"'),
        ([node("Neg", ["z"], ["y"])], {}, 'value "z" is not an input'),
        ([node("Neg", ["x"], ["y"]), node("Abs", ["x"], ["y"])], {}, 'two values are named "y"'),
        (
            [node("Again", ["x"], ["y"], domain="local")],
            {"functions": [function("Again", ["a"], ["b"], [node("Again", ["a"], ["b"], domain="local")])]},
            "Does a function call itself?",
        ),
    ],
)
def test_a_broken_graph_is_refused(ulpscope, nodes, options, words):
    assert words in refusal(ulpscope, model(nodes, ["y"], X, **options), X)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [True, False])
def test_stages_go_by_pytorchs_module_paths(ulpscope, tmp_path, dynamo):
    torch = optional_module("torch")
    nn = torch.nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.ln_1 = nn.LayerNorm(3)
            self.mlp = nn.Sequential(nn.Sequential(nn.Linear(3, 5), nn.GELU()), nn.Linear(5, 3))

        def forward(self, x):
            return x + self.mlp(self.ln_1(x))

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.ModuleList([Block(), Block()])

        def forward(self, x):
            return self.layer[1](self.layer[0](x)) * 2

    torch.manual_seed(0)
    net, x, seen = Net().eval(), torch.randn(2, 3), {}
    torch.onnx.export(net, (x,), tmp_path / "net.onnx", input_names=["x"], dynamo=dynamo, verbose=False)
    for name in "layer.0", "layer.1.ln_1", "layer.1.mlp.0.1":
        net.get_submodule(name).register_forward_hook(lambda _m, _x, y, name=name: seen.update({name: y.detach()}))
    net(x)
    for name, expected in seen.items():
        (actual,) = run(ulpscope, "net.onnx", {"x": x.numpy()}, f"--stages={name}").values()
        np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_errors_name_the_innermost_line_outside_pytorch(ulpscope):
    frames = [("/a/train.py", 5), ("C:\\a\\model.py", 88), ("/lib/torch/nn/modules/linear.py", 134)]
    dynamo, legacy = node("MatMul", ["x", "w"], ["y"]), node("MatMul", ["x", "w"], ["y"])
    trace = "".join(f'  File "{file}", line {line}, in forward\n    f("x")\n' for file, line in frames)
    dynamo.metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
    legacy.doc_string = "".join(f"{file}({line}): forward\n" for file, line in reversed(frames))
    for subject in dynamo, legacy:
        assert "(MatMul, model.py:88)" in refusal(ulpscope, model([subject], ["y"], X, {"w": np.float32([1, 2])}), X)


def test_silero_gives_the_probabilities_that_were_recorded_in_pytorch(ulpscope, shared_data):
    inputs = {
        "input": np.zeros((1, 576), np.float32),
        "state": np.zeros((2, 1, 128), np.float32),
        "sr": np.array(16000),
    }
    for recorded in 0.023828577, 0.011602124:
        results = run(ulpscope, shared_data / "coreml/silero_vad_16k_op15.onnx", inputs)
        # Twice as far as onnxruntime is from the recording.
        assert results["output"].item() == pytest.approx(recorded, abs=1e-7)
        inputs["state"] = results["stateN"]


@pytest.mark.parametrize(("digits", "slope"), [("0.1", 0.1), ("0.2", np.float32(0.1)), ("x", np.float32(0.1))])
def test_the_f64_digits_of_an_attribute_count_if_they_round_to_it(ulpscope, digits, slope):
    leaky = node("LeakyRelu", ["x"], ["y"], alpha=0.1)
    leaky.metadata_props.add(key="ulpscope.f64:alpha", value=digits)
    assert run(ulpscope, model([leaky], ["y"], weights={"x": np.array([-1.0])}))["y"].item() == -float(slope)
