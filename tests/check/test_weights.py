"""--weights: a quantised port is judged on its arithmetic, and its weights on their own."""

import numpy as np
import pytest
from support.gguf_files import gguf, write_gguf
from support.harness import optional_module
from support.onnx_models import model, node, onnx
from support.quantisers import QUANTISERS, through

Q4_0 = gguf.GGMLQuantizationType.Q4_0


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def trained(seed, *shape):
    """With heavy tails, and rows of unequal size."""
    rng = np.random.default_rng(seed)
    return (0.03 * rng.standard_t(5, shape) * rng.lognormal(0, 0.3, (shape[0], 1))).astype(np.float32)


X = normal(0, 7, 128)
# As PyTorch has them, [outputs, inputs]. Its exporter transposes them and drops their names.
LAYERS = {"q": trained(1, 128, 128), "up": trained(2, 256, 128), "bias": normal(3, 256)}


def forward(weights):
    return np.tanh(X @ weights["q"].T) @ weights["up"].T + weights["bias"]


@pytest.fixture
def check(ulpscope):
    nodes = [
        node("MatMul", ["x", "onnx::MatMul_1"], ["q"]),
        node("Tanh", ["q"], ["hidden"]),
        node("MatMul", ["hidden", "onnx::MatMul_2"], ["up"]),
        node("Add", ["up", "layers.0.bias"], ["y"]),
    ]
    own = {"onnx::MatMul_1": LAYERS["q"].T, "onnx::MatMul_2": LAYERS["up"].T, "layers.0.bias": LAYERS["bias"]}
    onnx.save(model(nodes, ["y"], {"x": X}, own), ulpscope.folder / "model.onnx")
    np.save(ulpscope.folder / "x.npy", X)

    def run(output, weights, *options, status, rule=("--precision", "f32")):
        np.save(ulpscope.folder / "y.npy", output)
        if isinstance(weights, dict):
            np.savez(ulpscope.folder / "weights.npz", **weights)
            weights = "weights.npz"
        options = (*rule, *options, *(["--weights", weights] if weights else []))
        return ulpscope.json("check", "model.onnx", "y.npy", "--inputs", "x.npy", *options, status=status)

    return run


def by_port_name(report):
    return {stage["port_name"]: stage for stage in report["stages"]}


def judge(ulpscope, own, ported):
    """The verdict on each of the `ported` weights against the one of that name in `own`."""
    nodes = [node("Identity", [name], [f"{name}/copy"]) for name in own] + [node("Neg", ["x"], ["y"])]
    onnx.save(model(nodes, ["y"], {"x": X}, own), ulpscope.folder / "model.onnx")
    for name, tensors in (("x", {"x": X}), ("y", {"y": -X}), ("weights", ported)):
        np.savez(ulpscope.folder / name, **tensors)
    report = ulpscope.json("check", "model.onnx", "y.npz", "--inputs", "x.npz", "--weights", "weights.npz", status=None)
    return {stage["name"]: stage["verdict"] for stage in report["stages"] if stage["name"] != "y"}


def test_a_gguf_port_is_judged_on_its_arithmetic(ulpscope, check):
    ported = LAYERS | {name: QUANTISERS["Q4_0"](LAYERS[name]) for name in ("q", "up")}
    # llama.cpp's converter does this to the queries and the keys.
    interleaved = LAYERS["q"].reshape(4, 2, 16, 128).swapaxes(1, 2).reshape(128, 128)
    tensors = {"blk.0.attn_q.weight": interleaved, "blk.0.ffn_up.weight": LAYERS["up"]}
    blocks = {name: (gguf.quantize(values, Q4_0), Q4_0) for name, values in tensors.items()}
    write_gguf(ulpscope.folder / "port.gguf", blocks | {"blk.0.ffn_up.bias": LAYERS["bias"]})

    check(forward(ported), None, "--no-causes", status=1)
    report = check(forward(ported), "port.gguf", "--hashes", status=0)
    stages = by_port_name(report)
    assert [stage["verdict"] for stage in report["stages"]] == ["rounding", "rounding", "identical", "rounding"]
    for name, key in (("q", "blk.0.attn_q.weight"), ("up", "blk.0.ffn_up.weight")):
        distance = np.linalg.norm(ported[name] - LAYERS[name]) / np.linalg.norm(LAYERS[name])
        assert stages[key]["relative_rms"] == pytest.approx(distance, rel=1e-4)
        assert "(Q4_0), transposed" in stages[key]["notes"][0]
    assert "port.gguf" in [entry["path"] for entry in report["hashes"]]

    # A hundredth of the error that the weights bring.
    report = check(forward(ported | {"bias": ported["bias"] * np.float32(1.0002)}), "port.gguf", status=1)
    assert report["first_difference"] == "y"
    check(forward(ported), "port.gguf", status=0, rule=("--atol", "1e-5"))


def test_a_port_that_misuses_a_right_weight_differs(check):
    ported = LAYERS | {"q": QUANTISERS["Q8_0"](LAYERS["q"]).T}
    report = check(forward(ported), ported, status=1)
    assert report["first_difference"] == "y"
    assert by_port_name(report)["y"]["causes"][0]["kind"] == "weight_transposed"


@pytest.mark.parametrize("seed", range(2))
def test_every_quantiser_passes(ulpscope, seed):
    weights = trained(seed, 96, 256)
    own = dict.fromkeys(QUANTISERS, weights) | {f"{name}.T": weights.T for name in QUANTISERS}
    ported = {name: QUANTISERS[name.removesuffix(".T")](weights) for name in own}
    assert judge(ulpscope, own, ported) == dict.fromkeys(own, "rounding")


def changed(weights, where, change):
    weights = weights.copy()
    weights[where] = change(weights[where])
    return weights


# Each makes a port's weight from the model's and a quantiser.
DAMAGE = {
    "gain": lambda w, quantise: quantise(w * np.float32(1.05)),
    "another_checkpoint": lambda w, quantise: quantise(w + normal(9, *w.shape) * w.std() / 10),
    "row_zeroed": lambda w, quantise: changed(quantise(w), 5, np.zeros_like),
    "block_zeroed": lambda w, quantise: changed(quantise(w), np.s_[5, 64:96], np.zeros_like),
    "block_scale_doubled": lambda w, quantise: changed(quantise(w), np.s_[5, 64:96], lambda x: 2 * x),
    "nibbles_swapped": lambda w, quantise: changed(quantise(w), np.s_[5, :32], lambda x: np.roll(x, 16)),
    "rows_swapped": lambda w, quantise: changed(quantise(w), [3, 4], lambda x: x[::-1]),
    "one_sign": lambda w, quantise: changed(quantise(w), (7, np.abs(w[7]).argmax()), np.negative),
    "offset": lambda w, quantise: quantise(w) + w.std() / 8,
    "not_a_number": lambda w, quantise: changed(quantise(w), (0, 0), lambda _: np.nan),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_no_quantiser_hides_a_wrong_weight(ulpscope, damage):
    weights = trained(5, 96, 256)
    quantisers = QUANTISERS | {"f32": through(np.float32)}
    ported = {name: DAMAGE[damage](weights, quantise) for name, quantise in quantisers.items()}
    verdicts = judge(ulpscope, dict.fromkeys(ported, weights), ported)
    assert verdicts.keys() == ported.keys()
    assert {name: verdict for name, verdict in verdicts.items() if verdict not in ("differs", "undecided")} == {}
    assert verdicts["f32"] == "differs"


def test_an_error_smaller_than_any_quantisation_must_still_be_one(ulpscope):
    weights, gains = trained(6, 64, 128), 1 + normal(7, 128) / 50
    own = {"noisy": weights, "scaled": weights, "gains": gains, "short": gains[:12], "tiny": weights / 1e4}
    ported = {
        "noisy": weights + normal(8, 64, 128) * weights.std() / 1000,
        "scaled": weights * np.float32(1.001),
        "gains": np.ones_like(gains),
        "short": gains[:12] + np.float32(1e-4),
        "tiny": np.zeros_like(weights),
    }
    assert judge(ulpscope, own, ported) == dict.fromkeys(own, "differs") | {"short": "undecided"}


def test_a_wrong_weight_is_the_first_difference_although_the_arithmetic_is_right(check):
    for wrong in (DAMAGE["row_zeroed"](LAYERS["up"], QUANTISERS["Q8_0"]), trained(99, 256, 128)):
        ported = LAYERS | {"up": wrong}
        report = check(forward(ported), ported, status=1)
        assert report["first_difference"] == "onnx::MatMul_2"
        assert by_port_name(report)["y"]["verdict"] == "rounding"


def test_levels_that_are_not_the_nearest_are_undecided_until_they_are_trusted(check):
    step = np.abs(LAYERS["up"]).max(1, keepdims=True) / 7
    dither = np.random.default_rng(0).uniform(-0.3, 0.3, LAYERS["up"].shape).astype(np.float32)
    ported = LAYERS | {"up": np.round(LAYERS["up"] / step + dither) * step}
    assert "--ignore" in check(forward(ported), ported, status=3)["next_step"]
    assert "took 1 weight on trust" in " ".join(check(forward(ported), ported, "--ignore", "up", status=0)["notes"])
    # Choosing stages does not excuse a weight.
    check(forward(ported), ported, "--only", "y", status=3)


def test_accounts_for_the_tensors_of_both_sides(ulpscope, check):
    output = forward(LAYERS)
    assert "keeps the model's own" in check(output, {"q": LAYERS["q"]}, status=0)["notes"][1]
    extra = LAYERS | {"pooler": trained(8, 32, 32)}
    assert check(output, extra, status=3)["unpaired"]["port"] == ["pooler"]
    check(output, extra, "--allow-missing", status=0)
    assert "no tensor pairs" in check(output, {"pooler": extra["pooler"]}, status=2)["error"]

    stage = check(output, {"layers.0.bias": LAYERS["bias"][:-1]}, status=1)["stages"][0]
    assert "f32 [255]" in stage["notes"][0]
    (ulpscope.folder / "names.map").write_text("pooler -> onnx::MatMul_1\n")
    report = check(output, {"pooler": trained(8, 128, 128), "other": trained(9, 128, 128)}, "--map=names.map", status=1)
    assert (report["first_difference"], report["stages"][0]["paired_by"]) == ("onnx::MatMul_1", "map")
    assert "paired nothing" not in " ".join(report["guesses"])


def test_an_inferred_precision_stays_undecided(check):
    half = through(np.float16)
    output = half(np.tanh(half(X) @ half(LAYERS["q"]).T)) @ half(LAYERS["up"]).T + LAYERS["bias"]
    check(output, LAYERS, status=3, rule=())


def test_reads_a_folder_of_raw_files(ulpscope, check):
    (ulpscope.folder / "raw").mkdir()
    for name, values in LAYERS.items():
        values.astype(np.float16).tofile(ulpscope.folder / "raw" / f"{name}.bin")
    check(forward({name: QUANTISERS["f16"](values) for name, values in LAYERS.items()}), "raw", status=0)


def test_one_tensor_serves_tied_weights_and_a_kernel_may_have_its_channels_last(ulpscope):
    table, kernel = trained(1, 64, 32), trained(2, 8, 288).reshape(8, 32, 3, 3)
    own = {"embedding": table, "head": table.T, "kernel": kernel}
    last = QUANTISERS["int8_rows"](kernel.reshape(8, -1)).reshape(kernel.shape).transpose(0, 2, 3, 1)
    assert judge(ulpscope, own, {"token_embd": QUANTISERS["Q8_0"](table), "conv": last}) == dict.fromkeys(
        own, "rounding"
    )


def test_a_smooth_table_keeps_the_order_of_its_rows(ulpscope):
    table = normal(0, 1, 256) + np.linspace(0, 0.5, 96, dtype=np.float32)[:, None] * normal(1, 1, 256)
    own = dict.fromkeys(("Q4_0", "Q4_1", "int4_groups", "nf4"), table)
    assert judge(ulpscope, own, {name: QUANTISERS[name](table) for name in own}) == dict.fromkeys(own, "rounding")


def test_the_reproducer_has_the_weights_of_the_port(ulpscope, check):
    ported = LAYERS | {"up": QUANTISERS["Q4_0"](LAYERS["up"]), "bias": LAYERS["bias"].astype(np.float16)}
    check(forward(ported | {"bias": 0}), ported, "--reproducer", "case", status=1)
    session = optional_module("onnxruntime").InferenceSession(ulpscope.folder / "case" / "model.onnx")
    for result in (session.run(None, {"x": X})[0], np.load(ulpscope.folder / "case" / "expected.npz")["y"]):
        np.testing.assert_allclose(result, forward(ported), atol=1e-5)
