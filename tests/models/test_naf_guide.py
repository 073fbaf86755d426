"""naf-guide against golden data, and against a port in PyTorch."""

import contextlib

import numpy as np
import pytest
from harness import measure_command
from support.harness import BUILD, optional_module
from support.naf_port import PREFIX, Port, random_checkpoint, random_inputs, synthetic_inputs, torch

safetensors = optional_module("safetensors.numpy")

MODEL = "naf-guide:weights.safetensors"
F16_OPERANDS = ("--precision", "storage=f32,operands=f16")
UPSTREAM_RULE = ("--rtol", 0.003, "--atol", 0.001)
# The search for causes takes most of the time, and can only turn a pass into a difference.
BY_SIZE = (*F16_OPERANDS, "--no-causes")


@pytest.fixture
def checkpoint(ulpscope):
    return save_checkpoint(ulpscope, random_checkpoint(0))


@pytest.fixture
def golden(ulpscope, shared_data):
    return save_checkpoint(ulpscope, safetensors.load_file(shared_data / "naf-guide" / "weights.safetensors"))


def save_checkpoint(ulpscope, checkpoint):
    safetensors.save_file(checkpoint, ulpscope.folder / "weights.safetensors")
    return checkpoint


def save_inputs(ulpscope, inputs):
    np.savez(ulpscope.folder / "inputs.npz", **inputs)
    return "--inputs", "inputs.npz"


def check(ulpscope, port, *options, status):
    """`port` is the output, which is written raw, or the stages."""
    if isinstance(port, dict):
        np.savez(ulpscope.folder / "dump.npz", **port)
        return ulpscope.json("check", MODEL, "dump.npz", *options, status=status)
    port.tofile(ulpscope.folder / "out.f32")
    return ulpscope.json("check", MODEL, "out.f32", *options, status=status)


def run(ulpscope, *options):
    ulpscope("run", MODEL, *options, "-o", "results.npz")
    return dict(np.load(ulpscope.folder / "results.npz"))


def peak_bytes(ulpscope, *arguments):
    with contextlib.chdir(ulpscope.folder):
        usage = measure_command(BUILD / "ulpscope", *arguments)
    assert usage.status == 0
    return usage.peak_bytes


@pytest.mark.usefixtures("golden")
def test_reproduces_the_golden_output_and_landmarks(ulpscope, shared_data):
    expected = shared_data / "naf-guide" / "expected.f32"
    stages = run(ulpscope, "--stages", "all")
    assert stages["output"].shape == (2, 33, 1024)
    assert np.abs(stages["output"].ravel() - np.fromfile(expected, "<f4")).max() < 1e-5
    first_and_last = {
        "encoded": (0.839093, -1.013670),
        "t16.q": (0.593683, -0.930277),
        "t16.k": (0.016784, -0.841412),
        "t16.scores": (2.478262, 3.033063),
        "t32.scores": (2.353834, 3.342487),
    }
    for name, landmarks in first_and_last.items():
        np.testing.assert_allclose(stages[name].flat[[0, -1]], landmarks, atol=1e-5, err_msg=name)
    assert ulpscope.json("check", MODEL, expected, "--precision", "f32", "--no-causes")["verdict"] == "rounding"


@pytest.mark.parametrize(("gain", "upstream_status"), [(1, 0), (8, 1)])
def test_f16_operands_pass_even_where_sharp_attention_breaks_the_fixed_rule(ulpscope, golden, gain, upstream_status):
    last = {name: values * np.float16(gain) for name, values in golden.items() if ".2.conv2." in name}
    output = Port(save_checkpoint(ulpscope, golden | last), operands=torch.float16).run(synthetic_inputs())
    assert check(ulpscope, output, *F16_OPERANDS, status=0)["verdict"] == "rounding"
    check(ulpscope, output, *UPSTREAM_RULE, status=upstream_status)


def test_bf16_operands_differ_although_the_fixed_rule_accepts_them(ulpscope, golden):
    output = Port(golden, operands=torch.bfloat16).run(synthetic_inputs())
    check(ulpscope, output, *UPSTREAM_RULE, status=0)
    check(ulpscope, output, *BY_SIZE, status=1)


@pytest.mark.parametrize(
    "mistake",
    [
        None,
        "mask",
        "clamp",
        "zero_padding",
        "replicate_padding",
        "skip_connection",
        "stacks_reversed",
        "four_groups",
        "rope_axes_swapped",
        "keys_before_rope",
        "scale",
        "uv_swapped",
        "align_corners",
        "zero_sampling",
    ],
)
def test_catches_a_mistake_from_the_output_alone(ulpscope, checkpoint, mistake):
    options = {"border" if mistake in ("mask", "clamp") else "mistake": mistake}
    port = Port(checkpoint, operands=torch.float16, **options)
    status = 1 if mistake else 0
    check(ulpscope, port.run(synthetic_inputs()), *UPSTREAM_RULE, status=status)
    # The same with derived limits, on a quarter of the image's width, to save time.
    inputs = random_inputs(8, 8, grid=4, channels=64, points=33)
    options = (*save_inputs(ulpscope, inputs), "--set=targets=8", *BY_SIZE)
    check(ulpscope, port.run(inputs, [8]), *options, status=status)


def test_names_a_cause_from_the_output_alone(ulpscope, checkpoint):
    inputs = random_inputs(4, 4, grid=2, channels=64, points=33)
    output = Port(checkpoint, operands=torch.float16, mistake="replicate_padding").run(inputs, [4])
    report = check(ulpscope, output, *save_inputs(ulpscope, inputs), "--set=targets=4", *F16_OPERANDS, status=1)
    assert report["stages"][0]["causes"][0]["detail"].startswith("Edge padding in place of reflect padding")


@pytest.mark.parametrize(
    ("mistake", "stage"), [(None, None), ("epsilon", "encoder.1.norm1"), ("rope_without_half", "t16.q")]
)
def test_dumped_stages_show_what_the_output_hides(ulpscope, checkpoint, mistake, stage):
    port = Port(checkpoint, operands=torch.float16, mistake=mistake)
    check(ulpscope, port.run(synthetic_inputs()), *UPSTREAM_RULE, status=0)
    report = check(ulpscope, port.stages, *F16_OPERANDS, status=1 if mistake else 0)
    assert report["first_difference"] == stage
    if mistake == "epsilon":
        (cause, *_) = next(entry for entry in report["stages"] if entry["name"] == stage)["causes"]
        assert "an epsilon of 1e-06" in cause["detail"].lower()


@pytest.mark.parametrize("rule", [BY_SIZE, UPSTREAM_RULE])
def test_reports_each_target(ulpscope, checkpoint, rule):
    inputs = random_inputs(4, 4, grid=4, channels=64, points=20)
    output = Port(checkpoint).run(inputs, (4, 8))
    output[1, 7, 3] += 0.25
    report = check(ulpscope, output, *save_inputs(ulpscope, inputs), "--set", "targets=4,8", *rule, status=1)
    whole, first, second = report["stages"]
    assert (whole["name"], first["name"], second["name"]) == ("output", "t4.output", "t8.output")
    assert (whole["verdict"], second["verdict"]) == ("differs", "differs")
    assert first["verdict"] in ("rounding", "within_tolerance")
    assert second["max_error"] == pytest.approx(0.25, abs=1e-3)


def test_only_a_wide_grid_shows_whether_the_window_is_centred(ulpscope, checkpoint):
    narrow = random_inputs(4, 4, grid=4, channels=64, points=73)
    output = Port(checkpoint, mistake="window_off_centre").run(narrow, [48])
    check(ulpscope, output, *save_inputs(ulpscope, narrow), "--set", "targets=48", *UPSTREAM_RULE, status=0)

    wide = random_inputs(4, 4, grid=12, channels=64, points=73)
    options = (*save_inputs(ulpscope, wide), "--set", "targets=48", "--set", "window=5", *BY_SIZE)
    for mistake, status in ((None, 0), ("window_off_centre", 1)):
        output = Port(checkpoint, operands=torch.float16, window=5, mistake=mistake).run(wide, [48])
        check(ulpscope, output, *options, status=status)


@pytest.mark.parametrize("border", ["zero", "mask", "clamp", "slide"])
def test_takes_any_sizes_and_border_rule(ulpscope, checkpoint, border):
    # The targets pool this image down and up, by whole and by broken factors.
    inputs = random_inputs(14, 7, grid=7, channels=12, points=50)
    port = Port(checkpoint, window=5, border=border)
    port.run(inputs, (7, 14, 35))
    options = (*save_inputs(ulpscope, inputs), "--set=targets=7,14,35", "--set=window=5", f"--set=border={border}")
    stages = run(ulpscope, *options, "--stages", "all")
    for name, expected in port.stages.items():
        np.testing.assert_allclose(stages[name].reshape(expected.shape), expected, atol=2e-5, rtol=1e-5, err_msg=name)
    check(ulpscope, port.stages["output"], *options, "--precision", "f32", "--no-causes", status=0)


def test_queries_in_bands_are_those_of_the_port(ulpscope, checkpoint):
    inputs = random_inputs(10, 10, grid=2, channels=4, points=30)
    port = Port(checkpoint, window=3)
    port.run(inputs, (72, 96, 140))
    options = (*save_inputs(ulpscope, inputs), "--set=targets=72,96,140", "--set=window=3")
    for name, values in run(ulpscope, *options, "--stages=t*.q", "--stages=t*.k", "--stages=output").items():
        # PyTorch adds up the thousands of terms of a key one by one, in f32.
        np.testing.assert_allclose(values.reshape(port.stages[name].shape), port.stages[name], atol=1e-4, err_msg=name)


def test_a_target_of_512_takes_less_memory_than_its_dense_map(ulpscope, checkpoint):
    assert peak_bytes(ulpscope, "run", MODEL, "--set=targets=512", "-o", "out.npy") < 1024 * 512 * 512 * 4
    output = np.load(ulpscope.folder / "out.npy")
    assert output.shape == (1, 33, 1024)
    # The channels of the values are independent, so the port needs only one for each head.
    inputs = synthetic_inputs()
    inputs["values"] = inputs["values"][:, ::256]
    np.testing.assert_allclose(output[..., ::256], Port(checkpoint).run(inputs, [512]), atol=1e-5)


def test_reads_an_image_file_and_says_what_it_assumed(ulpscope, checkpoint):
    pixels = np.random.default_rng(0).integers(0, 256, (9, 20, 3), np.uint8)
    optional_module("PIL.Image").fromarray(pixels).save(ulpscope.folder / "photo.png")
    inputs = synthetic_inputs() | {"image": pixels.transpose(2, 0, 1)[None] / np.float32(255)}
    options = ("--input", "image=photo.png", "--set", "targets=4", "--precision", "f32")
    guesses = " ".join(check(ulpscope, Port(checkpoint).run(inputs, [4]), *options, status=0)["guesses"])
    assert "divided by 255" in guesses
    assert "would first shrink it" in guesses


@pytest.mark.usefixtures("checkpoint")
def test_inspect_lists_the_parameters_and_the_default_inputs(ulpscope):
    text = ulpscope("inspect", MODEL, "--set", "border=slide").stdout
    assert "targets=16,32 window=9 border=slide" in text
    assert "uv  f32 [points, 2], by default [33, 2]" in text


def test_ignores_other_keys_and_takes_the_state_dict_of_naf_itself(ulpscope, checkpoint):
    expected = run(ulpscope)["output"]
    for other in (checkpoint | {"dino.cls": np.zeros(3)}, {k.removeprefix("naf."): v for k, v in checkpoint.items()}):
        save_checkpoint(ulpscope, other)
        np.testing.assert_array_equal(run(ulpscope)["output"], expected)


@pytest.mark.parametrize(
    ("key", "values", "words"),
    [
        ("sem_encoder.2.norm1.bias", None, "is missing"),
        ("encoder.1.conv1.weight", np.zeros((128, 128, 3, 3), "f2"), "[128, 128, 3, 3], but NAF's is [128, 128, 1, 1]"),
        ("encoder.0.bias", np.zeros(128, "i1"), "holds i8"),
        ("rope.periods", np.arange(16, dtype="f4"), "finite and positive"),
    ],
)
def test_names_a_bad_key(ulpscope, checkpoint, key, values, words):
    save_checkpoint(ulpscope, {k: v for k, v in (checkpoint | {PREFIX + key: values}).items() if v is not None})
    message = ulpscope.error("run", MODEL, "-o", "out.npy")
    assert PREFIX + key in message
    assert words in message


@pytest.mark.usefixtures("checkpoint")
@pytest.mark.parametrize(("rule", "length"), [(F16_OPERANDS, 270332), (UPSTREAM_RULE, 270340), (UPSTREAM_RULE, 135168)])
def test_names_an_output_file_of_the_wrong_length(ulpscope, rule, length):
    np.linspace(-1, 1, length // 4, dtype="<f4").tofile(ulpscope.folder / "out.f32")
    message = ulpscope.error("check", MODEL, "out.f32", *rule)
    assert f"{length} bytes" in message
    assert "270336 bytes" in message


@pytest.mark.usefixtures("checkpoint")
@pytest.mark.parametrize(
    ("inputs", "setting", "words"),
    [
        ({"values": np.zeros((15, 8))}, "window=9", "square grid"),
        ({"values": np.zeros((16, 6))}, "window=9", "do not make 4 heads"),
        ({"values": np.zeros((9, 8))}, "window=9", "does not divide the target 16"),
        ({"uv": np.array([[0, 0], [0, np.nan]])}, "window=9", "nan in row 1"),
        ({"image": np.zeros((8, 8, 3))}, "window=9", "[1, 3, height, width]"),
        ({"image": np.zeros((3, 1, 8))}, "window=9", "at least 2 by 2"),
        ({"img": np.zeros((1, 3, 8, 8))}, "window=9", "holds none of the inputs"),
        ({"uv": np.zeros((1, 2))}, "window=8", "is even"),
        ({"uv": np.zeros((1, 2))}, "border=slide", "must fit the grid"),
        ({"uv": np.zeros((1, 2))}, "targets=16,16", "twice"),
        ({"uv": np.zeros((1, 2))}, "target=16", "targets, window, border"),
    ],
)
def test_refuses_inputs_and_parameters_that_do_not_fit(ulpscope, inputs, setting, words):
    assert words in ulpscope.error("run", MODEL, *save_inputs(ulpscope, inputs), "--set", setting, "-o", "out.npy")
