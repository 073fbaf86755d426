"""What `check` answers for a small network with a NumPy port, under each rule and each kind of dump."""

import os
import subprocess

import numpy as np
import pytest
from support.checking import TYPES, arguments, check, normal, rounder
from support.harness import BUILD, REPOSITORY
from support.onnx_models import node

NODES = [
    node("Gemm", ["x", "w1", "b1"], ["first"]),
    node("Tanh", ["first"], ["hidden"]),
    node("Gemm", ["hidden", "w2", "b2"], ["second"]),
    node("Add", ["x", "second"], ["y"]),
]
INPUTS = {"x": normal(0, 48, 64)}
WEIGHTS = {
    "w1": normal(1, 64, 96, scale=0.12),
    "b1": normal(2, 96, scale=0.3),
    "w2": normal(3, 96, 64, scale=0.1),
    "b2": normal(4, 64, scale=0.3),
}


def port(precision, **changed):
    r = rounder(precision)
    x, w1, b1, w2, b2 = (r(value) for value in (INPUTS | WEIGHTS | changed).values())
    first = r(x @ w1 + b1)
    hidden = r(np.tanh(first))
    second = r(hidden @ w2 + b2)
    return {"first": first, "hidden": hidden, "second": second, "y": r(x + second)}


@pytest.fixture
def checked(ulpscope):
    return lambda dump, precision, *options: check(ulpscope, NODES, INPUTS, WEIGHTS, dump, precision, *options)


@pytest.mark.parametrize("precision", TYPES)
def test_a_correct_port_passes_and_says_what_that_rules_out(checked, precision):
    report = checked(port(precision), precision)
    assert (report.verdict, report["first_difference"], report.causes) == ("rounding", None, [])
    assert [stage["name"] for stage in report["stages"]] == ["first", "hidden", "second", "y"]
    assert all(0 < stage["noise"]["ruled_out"] < 0.1 for stage in report["stages"])


@pytest.mark.parametrize("precision", TYPES)
def test_an_error_as_large_as_the_bound_of_a_pass_is_caught(checked, precision):
    y = port(precision)["y"]
    bound = checked({"y": y}, precision).stage("y")["noise"]["ruled_out"]
    error = bound * np.median(np.abs(y - y.mean(0))) * np.sign(normal(9, *y.shape))
    assert checked({"y": y + error.astype(np.float32)}, precision).verdict == "differs"


@pytest.mark.parametrize("precision", TYPES)
def test_only_the_faulty_stage_differs(checked, precision):
    report = checked(port(precision, b1=0 * WEIGHTS["b1"]), precision)
    assert (report["first_difference"], report.causes) == ("first", ["bias_missing"])
    assert [stage["verdict"] for stage in report["stages"]] == ["differs", "rounding", "rounding", "rounding"]


def test_two_faults_before_one_stage_are_both_named(checked):
    dump = port("f16", b1=0 * WEIGHTS["b1"], b2=2 * WEIGHTS["b2"])
    assert sorted(checked({"y": dump["y"]}, "f16").causes) == ["bias_doubled", "bias_missing"]


@pytest.mark.parametrize(
    ("op", "scale", "formula", "cause"),
    [
        ("Softmax", 5, lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True), "overflow"),
        ("LogSoftmax", 5, lambda x: np.log(np.exp(x - x.max(1, keepdims=True))), "underflow"),
        ("Tanh", 3, lambda x: (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1), "overflow"),
        ("Softplus", 5, lambda x: np.log1p(np.exp(x)), "overflow"),
        ("RMSNormalization", 100, lambda x: x / np.sqrt((x * x).mean(1, keepdims=True)), "overflow"),
        ("RMSNormalization", 32, lambda x: x / np.sqrt((x * x).sum(1, keepdims=True) / 64), "overflow"),
    ],
)
def test_a_textbook_formula_that_leaves_the_range_of_f16_is_named(ulpscope, op, scale, formula, cause):
    x = normal(1, 48, 64, scale=scale).astype(np.float16)
    with np.errstate(all="ignore"):
        y = formula(x)
    weights = {"gain": np.ones(64, np.float32)} if op == "RMSNormalization" else {}
    nodes = [node(op, ["x", *weights], ["y"])]
    assert check(ulpscope, nodes, {"x": x.astype(np.float32)}, weights, {"y": y}, "f16", opset=23).causes == [cause]


def test_an_unknown_fault_gets_no_cause_but_a_value_to_dump(checked):
    dump = port("f32", w1=WEIGHTS["w1"] + normal(5, 64, 96, scale=0.01))
    report = checked({"y": dump["y"]}, "f32")
    assert (report.verdict, report.causes) == ("differs", [])
    assert '"hidden"' in report.stage("y")["next_step"]


@pytest.mark.parametrize("value", [np.nan, np.inf, 0.0])
def test_one_wrong_element_differs(checked, value):
    dump = port("bf16")
    dump["y"].flat[np.abs(dump["y"]).argmax()] = value
    assert checked(dump, "bf16")["first_difference"] == "y"


def test_a_stage_of_another_size_differs(checked):
    dump = port("f32")
    assert checked(dump | {"hidden": dump["hidden"][:-1]}, "f32")["first_difference"] == "hidden"


def test_a_missing_output_and_a_stray_tensor_are_undecided_unless_meant(checked):
    dump = port("f16")
    for partial in ({"first": dump["first"]}, dump | {"stray": normal(7, 5, 5)}):
        assert checked(partial, "f16").verdict == "undecided"
        assert checked(partial, "f16", "--allow-missing").verdict == "rounding"


def test_a_port_that_stopped_early_does_not_pass_as_an_earlier_stage(checked):
    assert checked({"out": port("f16")["second"]}, "f16").verdict == "differs"


def test_stages_pair_by_content_when_the_names_differ(checked):
    report = checked({f"blk.{i}": value for i, value in enumerate(port("f16").values())}, "f16")
    assert report.verdict == "rounding"
    assert [stage["name"] for stage in report["stages"]] == ["first", "hidden", "second", "y"]


def test_noise_that_swamps_the_signal_is_undecided(ulpscope):
    r = rounder("bf16")
    inputs = {"x": 200 + normal(1, 32, 32), "z": 200 + normal(2, 32, 32)}
    nodes = [node("Sub", ["x", "z"], ["y"])]
    report = check(ulpscope, nodes, inputs, {}, {"y": r(r(inputs["x"]) - r(inputs["z"]))}, "bf16")
    assert report.verdict == "undecided"
    assert "f32" in report.stage("y")["next_step"]
    # A port that is in fact close passes there.
    assert check(ulpscope, nodes, inputs, {}, {"y": r(inputs["x"] - inputs["z"])}, "bf16").verdict == "rounding"


@pytest.mark.parametrize("precision", TYPES)
def test_the_precision_is_inferred_from_the_grid_of_the_values(checked, precision):
    report = checked(port(precision), None)
    assert report.verdict == "rounding"
    assert any(precision in guess for guess in report["guesses"])


def test_a_faulty_f32_port_does_not_pass_as_a_narrower_one(checked):
    report = checked({"y": port("f32", w1=WEIGHTS["w1"] + normal(5, 64, 96, scale=1e-4))["y"]}, None)
    assert report.verdict == "undecided"
    assert any("not with f32" in note for note in report["notes"])


def test_a_port_that_is_narrower_than_declared_is_named_so(checked):
    assert set(checked(port("bf16"), "f32").causes) == {"lower_precision"}


def test_fixed_rules_replace_the_derived_limits(checked):
    assert checked(port("f16"), None, "--rtol", "0", "--atol", "0.02").verdict == "within_tolerance"
    assert checked(port("f16"), None, "--rtol", "0", "--atol", "1e-5").verdict == "differs"
    assert checked(port("f16"), None, "--exact").verdict == "differs"


def test_limits_that_a_derived_check_saves_pass_the_same_port(checked):
    dump = port("bf16")
    assert checked(dump, "bf16", "--save-limits", "limits.toml").verdict == "rounding"
    assert checked(dump, None, "--limits", "limits.toml").verdict == "within_tolerance"
    assert checked(port("bf16", b2=2 * WEIGHTS["b2"]), None, "--limits", "limits.toml").verdict == "differs"


def test_a_headerless_output_borrows_its_shape(ulpscope):
    command = arguments(ulpscope, NODES, INPUTS, WEIGHTS, {})
    port("f16")["y"].astype(np.float16).tofile(ulpscope.folder / "out.bin")
    assert ulpscope.json(*command[:2], "out.bin", *command[3:], "--precision", "f16")["verdict"] == "rounding"


def test_a_printed_dump_passes_with_the_digits_that_it_has(ulpscope):
    command = arguments(ulpscope, NODES, INPUTS, WEIGHTS, {})
    np.savetxt(ulpscope.folder / "y.txt", port("f32")["y"], fmt="%.4f")
    assert ulpscope.json(*command[:2], "y.txt", *command[3:], "--precision", "f32")["verdict"] == "rounding"


def test_the_port_may_be_a_model(ulpscope):
    arguments(ulpscope, NODES, INPUTS, WEIGHTS | {"b2": 0 * WEIGHTS["b2"]}, {})
    (ulpscope.folder / "model.onnx").rename(ulpscope.folder / "other.onnx")
    arguments(ulpscope, NODES, INPUTS, WEIGHTS, {})
    report = ulpscope.json("check", "model.onnx", "other.onnx", "--inputs", "inputs.npz", status=1)
    assert report["first_difference"] == "second"


def test_the_report_is_the_same_for_any_thread_count(checked):
    dump = port("f16", b2=2 * WEIGHTS["b2"])
    assert checked(dump, "f16", "--threads", "1") == checked(dump, "f16", "--threads", "3")


def test_progress_is_shown_on_a_terminal_alone(ulpscope):
    command = arguments(ulpscope, NODES, INPUTS, WEIGHTS, port("f16"))
    assert ulpscope(*command).stderr == ""
    assert ulpscope.progress(*command)["checking"][-1] == 100


@pytest.mark.parametrize("damaged", ["model.onnx", "port.npz", "inputs.npz"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cut_or_empty_file_is_named(ulpscope, damaged, share):
    command = arguments(ulpscope, NODES, INPUTS, WEIGHTS, port("f16"))
    os.truncate(ulpscope.folder / damaged, int(share * (ulpscope.folder / damaged).stat().st_size))
    assert damaged in ulpscope.error(*command, "--html", "report.html")
    assert damaged in (ulpscope.folder / "report.html").read_text()


def test_a_missing_input_and_a_wrong_shape_are_named(ulpscope):
    command = arguments(ulpscope, NODES, INPUTS, WEIGHTS, port("f16"))
    assert '"x"' in ulpscope.error(*command[:3])
    np.savez(ulpscope.folder / "inputs.npz", x=INPUTS["x"][:, :-1])
    assert "63" in ulpscope.error(*command)


@pytest.mark.parametrize(("flags", "status", "causes"), [([], 0, []), (["--bug"], 1, ["attention_scale"])])
def test_the_demo_port(ulpscope, flags, status, causes):
    demo = REPOSITORY / "examples" / "demo"
    subprocess.run([BUILD / "demo_port", demo, *flags], env={"ULPSCOPE_DUMP": ulpscope.folder}, check=True)
    options = ["--inputs", demo / "input.f32", "--precision", "f16"]
    report = ulpscope.json("check", demo / "model.onnx", ".", *options, status=status)
    assert [c["kind"] for stage in report["stages"] for c in stage["causes"] if c["evidence"] == "model"] == causes
