"""The exported shaders of CNN v2: their text, what they compute, and what check says when they are wrong."""

import os
import re

import numpy as np
import pytest
from support.cnn_port import PARAMETERS, random_image, random_weights, save_checkpoint, settings, stages
from support.harness import optional_module

Image = optional_module("PIL.Image")

FORMS = pytest.mark.parametrize("form", [[], ["--storage-buffer"]], ids=["literals", "storage"])
CHECK = ("check", "cnn-v2:net.pth", "out/launch.toml")
# Each layer rounds values of about 1 to f16, by up to 2^-11, and passes on what it inherits with a gain of about 1.
LIMIT = 2e-3


def export(ulpscope, weights, *options, **keywords):
    save_checkpoint(ulpscope.folder / "net.pth", weights)
    return ulpscope("export", "wgsl", "cnn-v2:net.pth", "--output-dir", "out", *options, **keywords)


def save_inputs(ulpscope, **inputs):
    np.savez(ulpscope.folder / "inputs.npz", **inputs)
    return "--inputs", "inputs.npz"


def run_shaders(ulpscope, *options):
    ulpscope("run", "out/launch.toml", *options, "--stages", "all", "-o", "results.npz")
    return dict(np.load(ulpscope.folder / "results.npz"))


def assert_close(results, expected):
    for name, values in expected.items():
        np.testing.assert_allclose(results[name].astype(np.float64), values, rtol=0, atol=LIMIT, err_msg=name)


def every_f16():
    """All finite values, as the weights of 9 x 9 layers."""
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    return list(np.resize(values[np.isfinite(values)], (17, 4, 12, 9, 9)).astype(np.float32))


def literals(ulpscope, layer):
    """In the order of the checkpoint."""
    text = (ulpscope.folder / f"out/cnn_v2/cnn_v2_layer_{layer}.wgsl").read_text()
    words = re.findall(r"[^\s,]+", " ".join(re.findall(r"mat4x4f\(([^)]*)\)", text)))
    return np.array(words).reshape(9, 9, 12, 4).transpose(3, 2, 0, 1)


def test_every_weight_prints_exactly(ulpscope):
    weights = every_f16()
    export(ulpscope, weights)
    for i, layer in enumerate(weights):
        assert literals(ulpscope, i).astype(np.float64).tobytes() == layer.astype(np.float64).tobytes()
    export(ulpscope, weights, "--compat")
    for i, layer in enumerate(weights):
        assert literals(ulpscope, i).ravel().tolist() == [f"{weight:.6f}" for weight in layer.ravel().tolist()]


def test_upstreams_command_line_and_file_names(ulpscope):
    save_checkpoint(ulpscope.folder / "net.pth", random_weights(1, 1, 1, 1))
    names = [f"cnn_v2/cnn_v2_{name}.wgsl" for name in ("static", "layer_0", "layer_1", "layer_2", "layer_3")]
    files = ulpscope.json("export", "wgsl", "net.pth")["files"]
    assert files == [f"workspaces/main/shaders/{name}" for name in (*names, "launch.toml")]
    assert all((ulpscope.folder / file).is_file() for file in files)


def test_a_layer_left_from_an_earlier_export_is_mentioned(ulpscope):
    export(ulpscope, random_weights(1, 1))
    assert "cnn_v2_layer_1.wgsl is left from" in export(ulpscope, random_weights(1)).stdout


def test_the_weight_file_is_the_golden_one(ulpscope, shared_data):
    ulpscope("export", "wgsl", shared_data / "cnn-v2/checkpoint.pth", "--output-dir", "out", "--storage-buffer")
    written = (ulpscope.folder / "out/cnn_v2/cnn_v2_weights.bin").read_bytes()
    assert written == (shared_data / "cnn-v2/weights.bin").read_bytes()


def test_exporting_needs_no_webgpu(ulpscope):
    without = os.environ | {"ULPSCOPE_WGPU": "absent.so"}
    export(ulpscope, random_weights(1), env=without)
    message = export(ulpscope, random_weights(1), "--verify", env=without, status=2).stderr
    assert message.count("\n") == 1
    assert "Get it with scripts/webgpu" in message


@pytest.mark.usefixtures("webgpu")
class TestOnWebGpu:
    @pytest.mark.parametrize("compat", [[], ["--compat"]], ids=["own", "compat"])
    @pytest.mark.parametrize(
        ("case", "form"),
        [("", []), ("", ["--storage-buffer"]), ("_k1", []), ("_k1", ["--storage-buffer"]), ("_k5", [])],
    )
    def test_golden_layers(self, ulpscope, shared_data, case, form, compat):
        folder = shared_data / "cnn-v2"
        golden = np.load(folder / f"case{case}.npz")
        layers = {name: golden[name] for name in golden if name.startswith("layer_")}
        ulpscope("export", "wgsl", folder / f"checkpoint{case}.pth", "--output-dir", "out", *form, *compat)
        results = run_shaders(ulpscope, "--inputs", folder / f"case{case}.npz")
        assert_close(results, layers)
        if compat and adapter_rounds_products(ulpscope):
            assert all(results[name].tobytes() == values.tobytes() for name, values in layers.items())

    @FORMS
    def test_a_host_that_knows_only_the_interface(self, ulpscope, form):
        from support.cnn_host import Host

        weights, image = random_weights(3, 1, 1), random_image(11, 18)
        expected = stages(weights, image)
        export(ulpscope, weights, *form)
        host = Host()
        frame, textures = host.load_export(ulpscope.folder / "out", image, expected.pop("static"))
        frame()
        texels = {name: host.read(texture) for name, texture in zip(expected, textures, strict=True)}
        assert_close({name: values[..., :4] for name, values in texels.items()}, expected)
        assert not any(values[..., 4:].view(np.uint16).any() for values in texels.values())

    @pytest.mark.parametrize("parameters", [{}, *PARAMETERS])
    def test_parameters_at_awkward_sizes(self, ulpscope, parameters):
        weights = random_weights(1, 3, 1)
        export(ulpscope, weights, *settings(parameters))
        for image in (random_image(1, 1), random_image(3, 21), random_image(19, 13)):
            inputs = save_inputs(ulpscope, input=image)
            assert_close(run_shaders(ulpscope, *inputs), stages(weights, image, **parameters))
        assert ulpscope.json(*CHECK, *inputs, *settings(parameters))["verdict"] == "rounding"

    @FORMS
    def test_verify(self, ulpscope, form):
        text = export(ulpscope, random_weights(1, 1), *form, "--set", "fourth=depth", "--verify").stdout
        assert "ran the kernels on " in text
        assert "rounding: all 4 stages" in text

    def test_from_a_picture_to_a_picture(self, ulpscope):
        weights, samples = random_weights(1, 3, 1), (random_image(9, 10, 3) * 255).astype(np.uint8)
        Image.fromarray(samples).save(ulpscope.folder / "photo.png")
        export(ulpscope, weights)
        ulpscope("run", "out/launch.toml", "--input", "input=photo.png", "-o", "result.png")
        expected = stages(weights, np.dstack([samples / 255, np.ones((9, 10))]))["layer_2"]
        result = np.asarray(Image.open(ulpscope.folder / "result.png"))
        np.testing.assert_allclose(result, 255 * expected, rtol=0, atol=0.5 + 255 * LIMIT)
        assert ulpscope.json(*CHECK, "--input", "input=photo.png")["verdict"] == "rounding"

    @pytest.mark.parametrize(
        ("file", "old", "new", "cause"),
        [
            (
                "layer_1",
                "return total",
                "return select(sum, total, all(inside == at))",
                "Zero padding in place of edge",
            ),
            ("layer_1", "(previous.xy)", "(previous.xy).bgra", "Swapping input channels 0 and 2"),
            ("layer_1", "(features.zw)", "(features.zw).wzyx", "Reversing input channels 8 to 11"),
            ("layer_2", "(result.xy)", "(result.yx)", "Swapping output channels 0 and 1"),
            (
                "layer_0",
                "words.x), unpack2x16float(words.y)",
                "words.x).yx, unpack2x16float(words.y).yx",
                "packed pair",
            ),
            (
                "layer_0",
                "(previous.xy) + b * unpack4(features.xy) + c * unpack4(features.zw)",
                "(features.zw) + b * unpack4(features.xy) + c * unpack4(previous.xy)",
                "channels 0 to 3 with 8 to 11",
            ),
            ("layer_1", "max(sum, vec4f(0.0))", "sum", "Leaving out ReLU"),
            (
                "layer_0",
                "clamp(sum, vec4f(0.0), vec4f(1.0))",
                "1.0 / (1.0 + exp(-sum))",
                "A sigmoid in place of the clamp",
            ),
            ("layer_2", "clamp(sum, vec4f(0.0), vec4f(1.0))", "sum", "Leaving out the clamp"),
            ("static", "let v = place.y", "let v = 1.0 - place.y", "--set flip_v=true"),
            ("static", "sin(20.0 * v)", "sin(10.0 * u)", "--set sine=10u"),
            ("static", "vec2f(id.xy) /", "(vec2f(id.xy) + 0.5) /", "--set coordinates=half_pixel"),
        ],
    )
    def test_a_planted_fault_is_located_and_explained(self, ulpscope, file, old, new, cause):
        export(ulpscope, random_weights(1, 3, 1))
        path = ulpscope.folder / f"out/cnn_v2/cnn_v2_{file}.wgsl"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        report = ulpscope.json(*CHECK, *save_inputs(ulpscope, input=random_image(19, 13)), status=1)
        (stage,) = (stage for stage in report["stages"] if stage["verdict"] == "differs")
        assert stage["name"] == report["first_difference"] == file
        assert cause in stage["causes"][0]["detail"]
        assert stage["causes"][0]["detail"].endswith("reproduces the port to within rounding.")


def adapter_rounds_products(ulpscope):
    """The square of 1 + 2^-12 is a tie, whose last bit only a fused multiply-add keeps."""
    (ulpscope.folder / "probe.wgsl").write_text(
        """@group(0) @binding(0) var<storage, read_write> x: f32;
        @compute @workgroup_size(1) fn main() { x = x * x - 1.00048828125; }"""
    )
    (ulpscope.folder / "probe.toml").write_text(
        """version = 1
        buffers.x = { format = "f32", shape = [1], role = "output", fill = 1.000244140625 }
        pass = [{ source = "probe.wgsl", entry = "main", grid = [1], args = ["x"] }]"""
    )
    ulpscope("run", "probe.toml", "-o", "probe.npy")
    return np.load(ulpscope.folder / "probe.npy")[0] == 0
