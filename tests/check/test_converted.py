"""A port that is itself a graph. Here it is an ONNX model, whose every node the tests control."""

import json

import numpy as np
import pytest
from support.checking import STATUS, Checked, normal
from support.onnx_models import model, node, onnx

WIDTH = 48
LAYERS = 3
X = normal(0, 21, WIDTH)
WEIGHTS = {"two": np.float32(2), "epsilon": np.float32(1e-5), "last": np.array([-1])}
for number in range(LAYERS):
    WEIGHTS |= {
        f"gain{number}": 1 + normal(number + 1, WIDTH, scale=0.1),
        f"up{number}": normal(number + 10, WIDTH, WIDTH, scale=WIDTH**-0.5),
        f"bias{number}": normal(number + 20, WIDTH, scale=0.2),
        f"down{number}": normal(number + 30, WIDTH, WIDTH, scale=WIDTH**-0.5),
    }


def rms_norm(x, gain, name):
    return [
        node("Pow", [x, "two"], [f"{name}.squares"]),
        node("ReduceMean", [f"{name}.squares", "last"], [f"{name}.mean"]),
        node("Add", [f"{name}.mean", "epsilon"], [f"{name}.padded"]),
        node("Sqrt", [f"{name}.padded"], [f"{name}.root"]),
        node("Div", [x, f"{name}.root"], [f"{name}.unit"]),
        node("Mul", [f"{name}.unit", gain], [name]),
    ]


def network(fused=False):
    nodes, x = [], "x"
    for i in range(LAYERS):
        nodes += rms_norm(x, f"gain{i}", f"norm{i}")
        if fused:
            nodes += [node("Gemm", [f"norm{i}", f"up{i}", f"bias{i}"], [f"linear{i}"])]
        else:
            nodes += [
                node("MatMul", [f"norm{i}", f"up{i}"], [f"product{i}"]),
                node("Add", [f"product{i}", f"bias{i}"], [f"linear{i}"]),
            ]
        nodes += [
            node("Gelu", [f"linear{i}"], [f"gelu{i}"]),
            node("MatMul", [f"gelu{i}", f"down{i}"], [f"branch{i}"]),
            node("Add", [x, f"branch{i}"], [x := "y" if i == LAYERS - 1 else f"layer{i}"]),
        ]
    return nodes


def replaced(nodes, result, *others):
    return [new for old in nodes for new in (others if old.output[0] == result else [old])]


def to_half(weight):
    """As converters do it: what would vanish becomes the smallest f16 number."""
    if weight.dtype != np.float32:
        return weight
    with np.errstate(over="ignore"):
        half = weight.astype(np.float16)
    return np.where((half == 0) & (weight != 0), np.copysign(2.0**-24, weight), half).astype(np.float16)


def converted(nodes, weights, inputs=("x",), outputs=("y",)):
    """The graph in f16 between casts, with every inner name changed."""
    names = {}

    def rename(name):
        return names.setdefault(name, f"var_{len(names)}") if name not in weights else f"{name}_to_fp16"

    result = [node("Cast", [name], [rename(name)], to=onnx.TensorProto.FLOAT16) for name in inputs]
    for old in nodes:
        result.append(node(old.op_type, [*map(rename, old.input)], [*map(rename, old.output)]))
        result[-1].attribute.extend(old.attribute)
    result += [node("Cast", [rename(name)], [name], to=onnx.TensorProto.FLOAT) for name in outputs]
    return result, {rename(name): to_half(np.asarray(weight)) for name, weight in weights.items()}


@pytest.fixture
def check(ulpscope):
    def run(reference, port, *options, inputs=None, outputs=("y",), port_outputs=None):
        inputs = inputs or {"x": X}
        for name, (nodes, weights), results in [("model", reference, outputs), ("port", port, port_outputs or outputs)]:
            onnx.save(model(nodes, results, inputs, weights, opset=20), ulpscope.folder / f"{name}.onnx")
        np.savez(ulpscope.folder / "inputs.npz", **inputs)
        result = ulpscope("check", "model.onnx", "port.onnx", "--inputs", "inputs.npz", *options, "--json", status=None)
        report = Checked(json.loads(result.stdout))
        assert result.returncode == STATUS.get(report.get("verdict")), result.stdout
        return report

    return run


def differing(report):
    return [stage["name"] for stage in report["stages"] if stage["verdict"] == "differs"]


def cause_of(report):
    return report.stage(report["first_difference"])["causes"][0]


REFERENCE = (network(), WEIGHTS)


@pytest.mark.parametrize("fused", [False, True])
def test_a_sound_conversion_is_rounding_and_pairs_its_inner_values(check, fused):
    report = check(REFERENCE, converted(network(fused), WEIGHTS))
    assert report.verdict == "rounding"
    assert "f16 rounding" in report["rule"]
    paired = {stage["name"] for stage in report["stages"]}
    assert {f"{name}{i}" for name in ("norm", "linear", "gelu", "branch") for i in range(LAYERS)} <= paired
    assert ("product1" in paired) == (not fused)


def test_each_pass_over_the_graphs_shows_its_progress(check, ulpscope):
    check(REFERENCE, converted(network(), WEIGHTS))
    tasks = ulpscope.progress("check", "model.onnx", "port.onnx", "--inputs", "inputs.npz")
    passes = ["running the model", "running the port in f32", "pairing values", "running the port", "checking"]
    assert list(tasks)[:6] == ["reading", *passes]
    for task in passes:
        assert tasks[task] == sorted(tasks[task])
        assert len(tasks[task]) > 2
        assert tasks[task][-1] == 100


def test_a_gain_that_was_folded_into_the_next_weight_is_no_difference(check):
    nodes = replaced(network(), "norm1", node("Identity", ["norm1.unit"], ["norm1"]))
    report = check(REFERENCE, converted(nodes, WEIGHTS | {"up1": WEIGHTS["gain1"][:, None] * WEIGHTS["up1"]}))
    assert report.verdict == "rounding"


def test_a_norm_that_scales_its_input_first_is_no_difference(check):
    """As coremltools writes rms_norm. Its steps are those of the model, on other values."""
    steps = [
        node("Abs", ["layer0"], ["sizes"]),
        node("ReduceMax", ["sizes", "last"], ["largest"]),
        node("Div", ["layer0", "largest"], ["scaled"]),
        node("Pow", ["scaled", "two"], ["norm1.squares"]),
    ]
    nodes = replaced(network(), "norm1.squares", *steps)
    nodes = replaced(nodes, "norm1.padded", node("Sqrt", ["norm1.mean"], ["small"]))
    nodes = replaced(nodes, "norm1.root", node("Mul", ["small", "largest"], ["norm1.root"]))
    assert check(REFERENCE, converted(nodes, WEIGHTS)).verdict == "rounding"


def test_a_port_that_works_in_another_layout_is_no_difference(check):
    nodes = [node("Transpose", ["x"], ["columns"])]
    for one in network():
        one.input[:] = [
            "columns" if name == "x" else name for name in one.input[:: -1 if one.op_type == "MatMul" else 1]
        ]
        one.output[0] = "result" if one.output[0] == "y" else one.output[0]
        nodes.append(one)
    nodes.append(node("Transpose", ["result"], ["y"]))
    weights = {name: value.T if np.ndim(value) != 1 else value[:, None] for name, value in WEIGHTS.items()}
    weights["last"] = np.array([0])
    assert check(REFERENCE, converted(nodes, weights)).verdict == "rounding"
    assert check(REFERENCE, converted(nodes, weights | {"up1": WEIGHTS["up1"]})).verdict == "differs"


@pytest.mark.parametrize(
    ("stage", "instead", "cause"),
    [
        ("linear1", node("Gemm", ["norm1", "up1"], ["linear1"]), "bias_missing"),
        ("linear1", node("Gemm", ["norm1", "up1", "bias1"], ["linear1"], transB=1), "weight_transposed"),
        ("gelu1", node("Relu", ["linear1"], ["gelu1"]), "activation_swapped"),
        ("gelu0", node("Gelu", ["linear0"], ["gelu0"], approximate="tanh"), "gelu_tanh"),
        ("layer1", node("Identity", ["branch1"], ["layer1"]), "residual_missing"),
    ],
)
def test_a_defect_shows_at_its_own_stage_and_nowhere_else(check, stage, instead, cause):
    report = check(REFERENCE, converted(replaced(network(fused=True), stage, instead), WEIGHTS))
    assert len(differing(report)) == 1
    # Where the port skips a step, the value before it may stand for either.
    assert report["first_difference"] in (stage, stage.replace("linear", "product"))
    assert cause_of(report)["kind"] == cause


@pytest.mark.parametrize(("approximate", "verdict"), [("none", "rounding"), ("tanh", "differs")])
def test_a_changed_formula_is_named_though_rounding_would_hide_it(check, approximate, verdict):
    """The model spells GELU as five steps, whose roundings together are larger than the error of the tanh form."""
    steps = [
        node("Div", ["x", "root"], ["scaled"]),
        node("Erf", ["scaled"], ["erf"]),
        node("Add", ["erf", "one"], ["gate"]),
        node("Mul", ["x", "gate"], ["twice"]),
        node("Mul", ["twice", "half"], ["y"]),
    ]
    reference = (steps, {"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)})
    port = converted([node("Gelu", ["x"], ["y"], approximate=approximate)], {})
    inputs = {"x": normal(0, 8, 8, scale=0.7)}
    assert check(reference, port, "--no-causes", inputs=inputs).verdict == "rounding"
    report = check(reference, port, inputs=inputs)
    assert report.verdict == verdict
    assert [cause["kind"] for cause in report.stage("y")["causes"]] == ["gelu_tanh"] * (verdict == "differs")


def test_two_defects_are_both_located(check):
    nodes = replaced(network(), "gelu0", node("Relu", ["linear0"], ["gelu0"]))
    report = check(REFERENCE, converted(nodes, WEIGHTS | {"down2": WEIGHTS["down2"][::-1]}))
    assert differing(report) == ["gelu0", "branch2"]


def test_a_compressed_weight_is_named(check):
    report = check(REFERENCE, converted(network(), WEIGHTS | {"down1": np.round(WEIGHTS["down1"] * 64) / 64}))
    assert differing(report) == ["branch1"]
    assert cause_of(report)["kind"] == "weight_changed"
    assert '"down1_to_fp16"' in cause_of(report)["detail"]


def test_a_raised_epsilon_is_named_where_it_matters_and_noted_elsewhere(check):
    nodes = [node("Abs", ["x"], ["size"]), node("Add", ["size", "tiny"], ["sum"]), node("Log", ["sum"], ["y"])]
    weights = {"tiny": np.float32(1e-12)}
    report = check((nodes, weights), converted(nodes, weights), inputs={"x": np.maximum(X, 0)})
    assert cause_of(report)["kind"] == "epsilon"
    assert "raised from 1e-12 to 2^-24" in cause_of(report)["detail"]

    report = check((nodes, weights), converted(nodes, weights), inputs={"x": 2 + X**2})
    assert report.verdict == "rounding"
    assert "raised from 1e-12 to 2^-24" in report["notes"][0]


def test_a_mask_that_became_infinite_is_named(check):
    nodes = [
        node("MatMul", ["x", "up0"], ["scores"]),
        node("Mul", ["hidden", "lowest"], ["mask"]),
        node("Add", ["scores", "mask"], ["masked"]),
        node("Softmax", ["masked"], ["y"]),
    ]
    weights = {"up0": WEIGHTS["up0"], "lowest": np.finfo(np.float32).min}
    inputs = {"x": X, "hidden": (np.arange(WIDTH) > 40).astype(np.float32)}
    report = check((nodes, weights), converted(nodes, weights, inputs), inputs=inputs)
    assert cause_of(report)["kind"] == "constant_infinite"
    assert '"lowest_to_fp16"' in cause_of(report)["detail"]
    assert "became -inf, from the model's -3.40282e+38" in cause_of(report)["detail"]


def test_an_overflow_is_put_down_to_the_arithmetic(check):
    report = check(REFERENCE, converted(network(), WEIGHTS), inputs={"x": 100 * X})
    assert report["first_difference"] == "norm0.squares"
    assert cause_of(report)["kind"] == "overflow"
    assert "With no result rounded, the stage passes" in cause_of(report)["detail"]


def test_rounding_that_the_model_magnifies_is_no_pass(check):
    """Each step rounds correctly, but the squares are subnormal in f16 and their roots are of no use."""
    nodes = [node("Mul", ["x", "x"], ["squares"]), node("Sqrt", ["squares"], ["y"])]
    report = check((nodes, {}), converted(nodes, {}), inputs={"x": 3e-4 * X})
    assert report.verdict == "undecided"


def test_a_division_by_a_rounded_reciprocal_is_no_truncating_store(check):
    reference = ([node("Div", ["x", "seven"], ["y"])], {"seven": np.float32(7)})
    port = converted([node("Mul", ["x", "seventh"], ["y"])], {"seventh": np.float32(1 / 7)})
    assert check(reference, port).verdict == "rounding"


def test_an_operator_that_the_port_spells_as_many_steps_is_rounding(check):
    """Each product is rounded once more, and the model's graph does not show that."""
    steps = 40
    reference = ([node("Mul", ["x", "all"], ["y"])], {"all": np.float32(float(np.float16(1.013)) ** steps)})
    names = ["x", *(f"step{i}" for i in range(1, steps)), "y"]
    nodes = [node("Mul", [names[i], "one"], [names[i + 1]]) for i in range(steps)]
    assert check(reference, converted(nodes, {"one": np.float32(1.013)})).verdict == "rounding"
    assert check(reference, converted(nodes, {"one": np.float32(1.014)})).verdict == "differs"


def test_a_dead_channel_that_folding_flushes_is_rounding_but_a_faint_one_that_is_lost_is_not(check):
    def with_gain(gain):
        gains = np.where(np.arange(WIDTH) == 5, gain, 1).astype(np.float32)
        nodes = [node("MatMul", ["x", "up0"], ["product"]), node("Mul", ["product", "gains"], ["y"])]
        folded = WEIGHTS["up0"] * (np.arange(WIDTH) != 5)
        port = converted([node("MatMul", ["x", "up0"], ["y"])], {"up0": folded})
        return check((nodes, {"up0": WEIGHTS["up0"], "gains": gains}), port, inputs={"x": 30 * X})

    assert with_gain(3e-8).verdict == "rounding"
    assert with_gain(1e-4).verdict == "differs"


def test_a_part_that_the_port_keeps_in_f32_is_held_to_f32(check):
    nodes = [node("MatMul", ["x", "up0"], ["wide"]), node("Tanh", ["wide"], ["bent"])]
    reference = ([*nodes, node("MatMul", ["bent", "down0"], ["y"])], WEIGHTS)
    tail, half = converted(reference[0][-1:], WEIGHTS, inputs=["bent"])
    assert check(reference, (nodes + tail, half | {"up0": WEIGHTS["up0"]})).verdict == "rounding"
    assert differing(check(reference, (nodes + tail, half | {"up0": WEIGHTS["up0"] * 1.0002}))) == ["wide"]


def test_equal_names_that_mean_other_values_are_not_believed(check):
    inner = [one.output[0] for one in network()[:-1]]
    shifted = dict(zip(inner, inner[1:] + inner[:1], strict=True))
    nodes = network()
    for one in nodes:
        one.input[:] = [shifted.get(name, name) for name in one.input]
        one.output[:] = [shifted.get(name, name) for name in one.output]
    report = check(REFERENCE, (nodes, WEIGHTS))
    assert report.verdict == "rounding"
    assert report.stage("gelu1")["port_name"] == shifted["gelu1"]


def test_an_output_is_never_excused_by_an_inner_value(check):
    """The port returns the branch without its residual, and that is a value of the model too."""
    nodes = replaced(network(), "y", node("Identity", ["branch2"], ["y"]))
    assert differing(check(REFERENCE, converted(nodes, WEIGHTS))) == ["y"]


def test_an_output_that_the_port_lacks_is_undecided(check):
    arguments = (REFERENCE, converted(network(), WEIGHTS))
    options = {"outputs": ["y", "norm2.mean"], "port_outputs": ["y"]}
    report = check(*arguments, **options)
    assert (report.verdict, report["unpaired"]["reference"]) == ("undecided", ["norm2.mean"])
    assert check(*arguments, "--allow-missing", **options).verdict == "rounding"


def test_outputs_that_changed_places_differ(check):
    outputs = ["gelu2", "y"]
    nodes, weights = converted(network(), WEIGHTS, outputs=outputs)
    nodes[-1].output[0], nodes[-2].output[0] = outputs
    assert check(REFERENCE, (nodes, weights), outputs=outputs).verdict == "differs"


def returning(*values):
    """A sound conversion whose outputs are these values, under names that say nothing."""
    names = [f"result_{letter}" for letter in "abc"[: len(values)]]
    nodes = network() + [node("Identity", [value], [name]) for value, name in zip(values, names, strict=True)]
    return converted(nodes, WEIGHTS, outputs=names), names


@pytest.mark.parametrize("other", ["gelu2", "norm2.mean"])
@pytest.mark.parametrize("rule", [(), ("--atol", 0.1)])
def test_unnamed_outputs_pass_only_in_the_models_order_or_by_a_map(check, other, rule):
    def checked(values, *options):
        port, names = returning(*values)
        return check(REFERENCE, port, *rule, *options, outputs=[other, "y"], port_outputs=names)

    assert STATUS[checked([other, "y"]).verdict] == 0
    report = checked(["y", other], "--save-map", "pairs.map")
    assert report.verdict == report.stage("y")["verdict"] == report.stage(other)["verdict"] == "undecided"
    assert "--map" in report["next_step"]
    assert checked(["y", other], "--only", "y").verdict == "undecided"
    assert STATUS[checked(["y", other], "--map", "pairs.map").verdict] == 0


def test_named_outputs_may_come_in_any_order(check):
    port = converted(network(), WEIGHTS, outputs=["y", "gelu2"])
    assert check(REFERENCE, port, outputs=["gelu2", "y"], port_outputs=["y", "gelu2"]).verdict == "rounding"


def test_outputs_that_only_rounding_tells_apart_are_taken_in_order(check):
    """The model's second gain is one that f16 holds, so the port's first output is nearer to the model's second."""
    weights = {"first": np.float32(1 + 2.0**-12), "second": np.float32(1)}

    def graph(*names):
        return [node("Mul", ["x", gain], [name]) for gain, name in zip(weights, names, strict=True)]

    port = converted(graph("p", "q"), weights, outputs=["p", "q"])
    assert check((graph("a", "b"), weights), port, outputs=["a", "b"], port_outputs=["p", "q"]).verdict == "rounding"


def test_the_parts_of_a_stacked_output_keep_their_order_too(check):
    stack = [node("Unsqueeze", [name, "front"], [f"{name}.part"]) for name in ("gelu2", "y")]
    stack += [node("Concat", ["gelu2.part", "y.part"], ["state"], axis=0)]

    def verdict(values, *options):
        port, names = returning(*values)
        reference = (network() + stack, WEIGHTS | {"front": np.array([0])})
        return check(reference, port, *options, outputs=["state"], port_outputs=names).verdict

    assert verdict(["gelu2", "y"]) == "rounding"
    assert verdict(["y", "gelu2"], "--save-map", "pairs.map") == "undecided"
    assert verdict(["y", "gelu2"], "--map", "pairs.map") == "rounding"
    assert verdict(["gelu2", "y"], "--map", "pairs.map") == "differs"


@pytest.mark.parametrize("shape", [(WIDTH, 21), (6, 8, 21)])
@pytest.mark.parametrize("rule", [(), ("--atol", 0.1)])
def test_an_output_with_its_extents_reversed_differs(check, shape, rule):
    nodes = [node("Relu", ["x"], ["positive"]), node("Reshape", ["positive", "shape"], ["y"])]
    report = check(([node("Relu", ["x"], ["y"])], {}), (nodes, {"shape": np.array(shape)}), *rule)
    assert (report.verdict, cause_of(report)["kind"]) == ("differs", "shape")


def test_a_tolerance_applies_to_the_outputs(check):
    port = converted(network(), WEIGHTS)
    report = check(REFERENCE, port, "--atol", "0.02")
    assert (report.verdict, [stage["name"] for stage in report["stages"]]) == ("within_tolerance", ["y"])
    assert check(REFERENCE, port, "--atol", "1e-4").verdict == "differs"


def test_a_stated_precision_overrules_the_declared_one(check):
    assert check(REFERENCE, converted(network(), WEIGHTS), "--precision", "f32").verdict == "differs"


def test_the_pairs_can_be_saved_and_the_failing_stage_cut_out(check, ulpscope):
    port = converted(replaced(network(), "gelu1", node("Relu", ["linear1"], ["gelu1"])), WEIGHTS)
    report = check(REFERENCE, port, "--save-map", "pairs.txt", "--reproducer", "case")
    again = check(REFERENCE, port, "--map", "pairs.txt")
    assert [stage["port_name"] for stage in again["stages"]] == [stage["port_name"] for stage in report["stages"]]
    cut = ["case/model.onnx", "case/port.npz", "--inputs", "case/inputs.npz", "--precision", "f16"]
    assert ulpscope.json("check", *cut, status=1)["first_difference"] == "gelu1"
