"""Core ML packages as the port of an ONNX model, and as the model for outputs from a Mac."""

import shutil

import numpy as np
import pytest
from support.checking import Checked, normal
from support.coreml_packages import ct, edit_spec, mb, operations_of, write_program
from support.harness import BUILD, hub_model, optional_module
from support.onnx_models import model as onnx_model
from support.onnx_models import node

for package in ("torch", "transformers"):
    optional_module(package)

from scoreboard.conversions import Conversion, make, plan, score  # noqa: E402
from scoreboard.exports import exported  # noqa: E402
from scoreboard.subjects import MINILM, RESNET_18, SUBJECTS  # noqa: E402

SEED = 1
# Apple's runtime gave this for Silero's unified package on silence.
RECORDED_ON_APPLE = 0.04193115234375


@pytest.fixture
def silero(ulpscope, shared_data):
    """The two models. Beside them are inputs for both, in silence.npz and noise.npz."""
    zeros = np.zeros((1, 128), np.float32)
    for name, audio in {"silence": np.zeros((1, 576), np.float32), "noise": normal(0, 1, 576, scale=0.1)}.items():
        ours = {"audio_input": audio, "hidden_state": zeros, "cell_state": zeros}
        np.savez(ulpscope.folder / name, input=audio, state=np.stack([zeros, zeros]), sr=np.array(16000), **ours)
    folder = shared_data / "coreml"
    return folder / "silero_vad_16k_op15.onnx", folder / "silero-vad-unified-v6.0.0.mlpackage"


def only_failure(report):
    (stage,) = [stage for stage in report["stages"] if stage["verdict"] not in ("rounding", "identical")]
    return stage


def test_silero_differs_on_silence_by_its_raised_epsilon(ulpscope, silero):
    stage = only_failure(ulpscope.json("check", *silero, "--inputs", "silence.npz", status=1))
    (cause,) = stage["causes"]
    assert (stage["name"], cause["kind"]) == ("model.stft", "epsilon")
    assert all(words in cause["detail"] for words in ('"var_36_to_fp16"', "2^-24", "1e-12"))


def test_silero_is_rounding_on_noise_and_the_epsilon_is_noted(ulpscope, silero):
    report = ulpscope.json("check", *silero, "--inputs", "noise.npz")
    assert report["verdict"] == "rounding"
    assert '"var_36_to_fp16"' in report["notes"][0]


def test_sileros_compressed_weights_are_named(ulpscope, silero):
    port = silero[1].with_name("unified_palette_6bit.mlpackage")
    report = Checked(ulpscope.json("check", silero[0], port, "--inputs", "noise.npz", status=1))
    assert "stored as a palette of 64" in report.stage(report["first_difference"])["causes"][0]["detail"]


def test_a_port_can_have_inputs_of_its_own(ulpscope, silero):
    both = dict(np.load(ulpscope.folder / "noise.npz"))
    np.savez(ulpscope.folder / "onnx.npz", **{name: both[name] for name in ("input", "state", "sr")})
    command = ["check", *silero, "--inputs", "onnx.npz"]
    assert "use --port-inputs" in ulpscope.error(*command)
    ulpscope(*command, "--port-inputs", "noise.npz")
    ulpscope(*command, "--port-inputs", "silence.npz", status=1)


@pytest.mark.parametrize(("recorded", "status"), [(RECORDED_ON_APPLE, 0), (0.75, 1)])
def test_an_output_from_a_mac_is_checked_against_its_package(ulpscope, silero, recorded, status):
    np.savez(ulpscope.folder / "mac.npz", vad_output=np.full((1, 1, 1), recorded, np.float32))
    report = ulpscope.json("check", silero[1], "mac.npz", "--inputs", "silence.npz", "--allow-missing", status=status)
    assert report["stages"][0]["causes"] == []


@pytest.mark.parametrize(
    ("computed_in", "verdict", "rule"),
    [("declared", "rounding", "declared"), ("f32", "rounding", "f32"), ("accumulate=f16", "undecided", "accumulate")],
)
def test_the_precision_of_a_packages_outputs_is_inferred(ulpscope, silero, computed_in, verdict, rule):
    ulpscope("run", silero[1], "--inputs", "noise.npz", "--precision", computed_in, "-o", "mac.npz")
    command = ["check", silero[1], "mac.npz", "--inputs", "noise.npz"]
    report = ulpscope.json(*command, status=None)
    assert (report["verdict"], report["rule"].startswith(rule)) == (verdict, True)
    ulpscope(*command, "--precision", computed_in)


def test_an_f32_port_does_not_pass_on_the_noise_of_an_f16_package(ulpscope, silero):
    ulpscope("run", silero[1], "--inputs", "noise.npz", "--precision", "f32", "-o", "port.npz")
    outputs = dict(np.load(ulpscope.folder / "port.npz"))
    outputs["new_cell_state"] += normal(1, 1, 128, scale=3e-4)
    np.savez(ulpscope.folder / "port.npz", **outputs)
    assert ulpscope("check", silero[1], "port.npz", "--inputs", "noise.npz", status=None).returncode in (1, 3)


def check_program(ulpscope, nodes, outputs, build, x, *options, **conversion):
    """Checks a package, which coremltools converts to f16 as it usually does, against these ONNX nodes."""
    (ulpscope.folder / "model.onnx").write_bytes(onnx_model(nodes, outputs, {"x": x}, {}, 20).SerializeToString())
    np.savez(ulpscope.folder / "inputs.npz", x=x)
    usual = {"pass_pipeline": None, "compute_precision": ct.precision.FLOAT16}
    write_program(ulpscope.folder / "port.mlpackage", build, {"x": x}, **usual, **conversion)
    command = ["check", "model.onnx", "port.mlpackage", "--inputs", "inputs.npz", *options]
    return Checked(ulpscope.json(*command, status=None))


@pytest.mark.parametrize(("step", "verdict"), [(1, "rounding"), (-1, "undecided")])
def test_a_package_must_keep_the_order_of_unnamed_outputs(ulpscope, step, verdict):
    def build(x):
        return [mb.tanh(x=x, name="var_9"), mb.sigmoid(x=x, name="var_10")][::step]

    nodes = [node("Tanh", ["x"], ["a"]), node("Sigmoid", ["x"], ["b"])]
    assert check_program(ulpscope, nodes, ["a", "b"], build, normal(1, 4, 64)).verdict == verdict


@pytest.mark.parametrize("labels", [list("abcdefgh"), list(range(10, 18))])
@pytest.mark.parametrize(("axis", "verdict"), [(1, "rounding"), (0, "differs")])
def test_a_classifier_is_judged_by_its_probabilities(ulpscope, labels, axis, verdict):
    """It moves them from the last place to the front."""

    def build(x):
        return [mb.tanh(x=x), mb.softmax(x=x, axis=axis)]

    nodes = [node("Tanh", ["x"], ["features"]), node("Softmax", ["x"], ["y"], axis=1)]
    classes = ct.ClassifierConfig(labels)
    report = check_program(ulpscope, nodes, ["features", "y"], build, normal(1, 1, 8), classifier_config=classes)
    assert (report.verdict, report["unpaired"]["port"]) == (verdict, [])


@pytest.mark.parametrize(("layout", "with_picture"), [("RGB", "rounding"), ("BGR", "differs")])
def test_an_array_is_said_to_leave_the_order_of_colours_untested(ulpscope, layout, with_picture):
    picture = np.random.default_rng(1).integers(0, 256, (8, 10, 3), np.uint8)
    np.savez(ulpscope.folder / "picture.npz", x=picture)
    x = picture.transpose(2, 0, 1)[None].astype(np.float32)

    def checked(*options):
        nodes, inputs = [node("Sqrt", ["x"], ["y"])], [ct.ImageType("x", x.shape, color_layout=layout)]
        report = check_program(ulpscope, nodes, ["y"], lambda x: mb.sqrt(x=x), x, *options, inputs=inputs)
        return report.verdict, any(f"own {', '.join(layout)} planes. A picture" in note for note in report["notes"])

    assert checked() == ("rounding", True)
    assert checked("--atol", 0.1) == ("within_tolerance", True)
    assert checked("--port-inputs", "picture.npz") == (with_picture, False)


@pytest.fixture(scope="module")
def minilm(tmp_path_factory):
    hub_model(MINILM, "config.json", "model.safetensors", "tokenizer.json")
    folder = tmp_path_factory.mktemp("minilm")
    make(Conversion("minilm"), SEED, folder)
    return exported(SUBJECTS["minilm"], "torchscript"), folder / "model.mlpackage", folder / "inputs.npz"


def test_trained_minilm_in_f16_is_rounding(ulpscope, minilm):
    model, package, inputs = minilm
    report = ulpscope.json("check", model, package, "--inputs", inputs)
    assert (report["verdict"], report["rule"][:3]) == ("rounding", "f16")
    assert len(report["stages"]) > 6 * 10


def test_one_tanh_gelu_in_minilm_is_found_below_the_rounding(ulpscope, minilm):
    def use_tanh(spec):
        operations = operations_of(spec)
        mode = [one for one in operations if one.type == "gelu"][3].inputs["mode"].arguments[0].name
        (constant,) = [one for one in operations if one.outputs[0].name == mode]
        constant.attributes["val"].immediateValue.tensor.strings.values[0] = "TANH_APPROXIMATION"

    model, package, inputs = minilm
    edited = shutil.copytree(package, ulpscope.folder / "edited.mlpackage")
    edit_spec(edited, use_tanh)
    stage = only_failure(ulpscope.json("check", model, edited, "--inputs", inputs, status=1))
    assert "layer.3" in stage["name"]
    assert stage["causes"][0]["kind"] == "gelu_tanh"


def grade(name, folder):
    (conversion,) = [one for one in plan() if one.name == name]
    ((outcome, _),) = score(conversion, SEED, BUILD / "ulpscope", folder, ("torchscript",))
    return outcome


def test_trained_resnet_18_in_f16_is_rounding(tmp_path):
    """Its first batch norm has dead channels, whose folded weights are too small for f16."""
    hub_model(RESNET_18, "model.safetensors")
    assert grade("resnet/fused/f16/correct", tmp_path) == "rounding"
