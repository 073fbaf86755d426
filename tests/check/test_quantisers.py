"""Activations and caches that a port quantises."""

import itertools
import warnings

import numpy as np
import pytest
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")
ml_dtypes = optional_module("ml_dtypes")
nn, f32 = torch.nn, np.float32

RNG = np.random.default_rng(0)
X, W = RNG.standard_normal((16, 512), f32), RNG.standard_normal((512, 64), f32)


def symmetric(values, block):
    blocks = values.reshape(-1, block)
    scale = abs(blocks).max(-1, keepdims=True) / f32(127)
    return (np.round(blocks / scale) * scale).reshape(values.shape)


def dynamic(values):
    """As ONNX defines DynamicQuantizeLinear."""
    scale = (max(values.max(), 0) - min(values.min(), 0)) / f32(255)
    zero = np.round(-min(values.min(), 0) / scale)
    return (np.clip(np.round(values / scale) + zero, 0, 255) - zero) * scale


def static(values):
    return (np.clip(np.round(values / f32(0.03)) + 100, 0, 255) - 100) * f32(0.03)


def microscaled(values, exponent_of):
    blocks = values.reshape(-1, 32)
    scale = np.exp2(exponent_of(abs(blocks).max(-1, keepdims=True)))
    return (np.clip(blocks / scale, -448, 448).astype(ml_dtypes.float8_e4m3fn).astype(f32) * scale).reshape(
        values.shape
    )


ACTIVATIONS = {
    "i8,scales=tensor": lambda x: symmetric(x, x.size),
    "i8,scales=row": lambda x: symmetric(x, 512),
    "i8,scales=block:32": lambda x: symmetric(x, 32),
    "q8_K": lambda x: symmetric(x, 256),
    "u8,scales=tensor,zero_point=dynamic": dynamic,
    "u8,scales=static:0.03,zero_point=100": static,
    "mxfp8": lambda x: microscaled(x, lambda largest: np.floor(np.log2(largest)) - 8),
    "mxfp8,scale_rounding=up": lambda x: microscaled(x, lambda largest: np.ceil(np.log2(largest / 448))),
}


@pytest.mark.parametrize("setting", ACTIVATIONS)
@pytest.mark.parametrize("weight_first", [False, True])
def test_quantised_activations_are_run_and_judged(text_model, setting, weight_first):
    if weight_first:
        path = text_model(
            "(float[16,512] x) => (float[16,64] y) { t = Transpose(x) p = MatMul(w, t) y = Transpose(p) }", w=W.T
        )
    else:
        path = text_model("(float[16,512] x) => (float[16,64] y) { y = MatMul(x, w) }", w=W)
    precision, y = f"f32,activations={setting}", ACTIVATIONS[setting](X) @ W
    # The activations alone would be wrong by a hundred times this.
    np.testing.assert_allclose(us.run(path, X, precision=precision)["y"], y, atol=1e-3)
    assert us.check(path, y, X, precision=precision).verdict == "rounding"
    assert us.check(path, y, X, precision="f32").verdict == "differs"
    assert (
        us.check(
            path, y * f32(0.9 if "mx" in setting or "static" in setting else 127 / 128), X, precision=precision
        ).verdict
        == "differs"
    )


@pytest.mark.parametrize("is_fused", [False, True])
def test_a_quantised_cache(is_fused):
    def attend(q, k, v):
        if is_fused:
            return nn.functional.scaled_dot_product_attention(q, k, v)
        return (q @ k.mT / 8).softmax(-1) @ v

    q, k, v = RNG.standard_normal((3, 1, 2, 37, 64), f32)
    port = attend(*map(torch.from_numpy, (q, symmetric(k, 32), symmetric(v, 32))))
    precision = "f32,cache=i8,scales=block:32"
    np.testing.assert_allclose(us.run(attend, (q, k, v), precision=precision)["output"], port, atol=1e-4)
    assert us.check(attend, port, (q, k, v), precision=precision).verdict == "rounding"
    assert us.check(attend, port, (q, k, v), precision="f32,activations=i8,scales=block:32").verdict == "differs"
    assert us.check(attend, port * 1.01, (q, k, v), precision=precision).verdict == "differs"


def every_precision():
    formats = [
        "i8",
        "i4",
        "i2",
        "u8",
        "u4",
        "e4m3",
        "e5m2",
        "f16",
        "bf16",
        "mxfp8",
        "mxfp6_e2m3",
        "mxfp4",
        "nvfp4",
        "q8_0",
    ]
    scales = ["", "scales=tensor", "scales=row", "scales=block:16,zero_point=dynamic"]
    scales += ["scales=block:32,scale_format=e8m0,scale_rounding=up"]
    others = ["", "accumulate=f16", "order=lanes:32", "operand_rounding=nearest_away", "saturate=true", "unit=hopper"]
    for key, format, scale in itertools.product(["storage", "operands", "activations", "cache"], formats, scales):
        yield ",".join(filter(None, [f"{key}={format}", scale, "storage=f32" * (key != "storage"), RNG.choice(others)]))


@pytest.mark.parametrize("kind", ["encoder", "convolutions"])
def test_what_run_computes_passes_unless_it_overflows_or_is_refused(kind, tmp_path):
    torch.manual_seed(0)
    model, x = nn.TransformerEncoderLayer(64, 2, 96, 0.0, batch_first=True), torch.randn(1, 19, 64)
    if kind == "convolutions":
        model, x = nn.Sequential(nn.Conv2d(8, 32, 3), nn.GELU(), nn.Conv2d(32, 8, 3)), torch.randn(1, 8, 10, 10)
    path, verdicts = tmp_path / "model.onnx", {}
    us.torch.export(model.eval(), x, path)
    for precision in every_precision():
        try:
            # A note says that the run overflows, and that is a fault whatever the precision.
            with warnings.catch_warnings(action="error", category=us.Note):
                port = us.run(path, x, precision=precision)
            verdicts[precision] = us.check(path, port, x, precision=precision).verdict
        except (us.Error, us.Note):
            verdicts[precision] = "refused"
    assert list(verdicts.values()).count("refused") < 0.6 * len(verdicts)
    assert {key: verdict for key, verdict in verdicts.items() if verdict in ("differs", "undecided")} == {}


@pytest.mark.parametrize(
    ("precision", "message"),
    [
        ("operands=u8,scales=row", "needs a zero point"),
        ("operands=u4,scales=row,zero_point=16", "leaves u4 no codes"),
        ("operands=e4m3,scales=row,zero_point=dynamic", "Only integers"),
        ("activations=i8,scales=static:0", "positive scale"),
        ("activations=i8,scales=static:0.1,zero_point=dynamic", "needs a number"),
        ("cache=i8", "needs scales"),
        ("operands=i8,scales=row,scale_rounding=up", "e8m0"),
        ("operands=i2,scales=row", "too coarse"),
        ("ggml", "--weights"),
    ],
)
def test_a_precision_that_cannot_be_is_refused(precision, message):
    with pytest.raises(us.Error, match=message):
        us.check(torch.matmul, X @ W, (X, W), precision=precision)
