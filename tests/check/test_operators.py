"""Operators with noise or steps of their own: PyTorch's kernels pass in each precision, and a near miss differs."""

import numpy as np
import pytest
from support.checking import normal
from support.harness import optional_module
from support.onnx_models import model, node, run
from support.onnx_text import checked, in_onnxruntime

torch = optional_module("torch")
F = torch.nn.functional
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
TONES = (np.sin(np.arange(4000) * [[0.11], [0.7]]) + normal(0, 2, 4000, scale=0.01)).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def in_f32(function):
    """PyTorch has no FFT in 16 bits on a CPU, so this port widens the values and rounds the result."""
    return lambda x, *more: function(x.float(), *(y.float() for y in more)).to(x.dtype)


def stft(x, window, hop=160):
    spectrum = torch.stft(x[..., 0], len(window), hop, window=window, center=False, return_complex=True)
    return torch.view_as_real(spectrum.mT)


def stft_as_product(x, window):
    angles = -2 * torch.pi * torch.outer(torch.arange(400.0).double(), torch.arange(201.0).double()) / 400
    basis = torch.stack([angles.cos(), angles.sin()], -1).flatten(1).to(x.dtype)
    return ((x[..., 0].unfold(1, 400, 160) * window) @ basis).unflatten(-1, (201, 2))


def fft_in_passes(x):
    """Radix 2, with each pass stored."""
    if x.shape[-2] == 1:
        return x
    even, odd = fft_in_passes(torch.stack([x[..., ::2, :], x[..., 1::2, :]])).float()
    half = x.shape[-2] // 2
    roots = torch.view_as_real(torch.exp(-1j * torch.pi * torch.arange(half) / half)).to(x.dtype).float()
    turned = torch.view_as_real(torch.view_as_complex(odd) * torch.view_as_complex(roots))
    return torch.cat([even + turned, even - turned], -2).to(x.dtype)


def fft(x, transform=torch.fft.fft, **options):
    result = transform(torch.view_as_complex(x) if x.shape[-1] == 2 else x[..., 0], **options)
    return torch.view_as_real(result) if result.is_complex() else result[..., None]


def delta_rule(q, k, v, decay, beta, forgets_first=True):
    """The state is held in f32, as kernels hold it."""
    q, k, v, decay, beta = (x.float().unflatten(-1, (2, -1)) for x in (q, k, v, decay, beta))
    state, rows = torch.zeros(len(q), 2, 16, 16), []
    for t in range(q.shape[1]):
        decayed = state * decay[:, t].exp()[..., None]
        recalled = torch.einsum("bhk,bhkv->bhv", k[:, t], decayed if forgets_first else state)
        state = decayed + torch.einsum("bhk,bhv->bhkv", k[:, t], beta[:, t] * (v[:, t] - recalled))
        rows.append(torch.einsum("bhk,bhkv->bhv", q[:, t], state).flatten(1) / 4)
    return torch.stack(rows, 1)


def attention(q, k, v, mask, cap=0.0, caps_first=True):
    scores = (q @ k.mT) / 4
    capped = cap * torch.tanh((scores if caps_first else scores + mask) / cap)
    return torch.softmax(capped + (mask if caps_first else 0), -1) @ v


def case(op, operands, right, wrong, **attributes):
    """Floating-point operands are inputs, which both ports are called with. None is an omitted operand."""
    return op, operands, right, wrong, attributes


WINDOW = torch.hann_window(400).numpy()
SQUARE = normal(1, 48, 64)
LABELS = np.random.default_rng(0).integers(0, 64, 48)
EXPERTS = np.random.default_rng(1).integers(0, 4, (48, 2))
TARGETS = EXPERTS[:, :1].repeat(64, 1)
HEADS = [normal(seed, 1, 2, 24, 16) for seed in range(3)]
SIGHT = np.tril(np.ones((24, 24), bool), -2)
FRAMES = [TONES[..., None], np.array(160), WINDOW]
CASES = {
    "STFT": case("STFT", FRAMES, in_f32(stft), in_f32(lambda x, w: stft(x, torch.hamming_window(400)))),
    "STFT as a product": case("STFT", FRAMES, stft_as_product, lambda x, w: stft_as_product(x.roll(1, 1), w)),
    "DFT in passes": case("DFT", [normal(2, 8, 256, 2)], fft_in_passes, lambda x: fft_in_passes(x.flip(-1))),
    "DFT of a tone in passes": case(
        "DFT",
        [TONES[:, :1024, None] + normal(2, 2, 1024, 2, scale=0.3)],
        fft_in_passes,
        lambda x: fft_in_passes(x.flip(1)),
    ),
    "DFT of a prime length": case(
        "DFT",
        [normal(3, 251, 6, 1), None, np.array(0)],
        in_f32(lambda x: fft(x, torch.fft.rfft, dim=0)),
        in_f32(lambda x: fft(x, torch.fft.rfft, dim=0, n=250)),
        onesided=1,
    ),
    "inverse DFT": case(
        "DFT",
        [normal(4, 6, 101, 2)],
        in_f32(lambda x: fft(x, torch.fft.irfft)),
        in_f32(lambda x: fft(x, torch.fft.irfft, norm="ortho")),
        inverse=1,
        onesided=1,
    ),
    "Col2Im": case(
        "Col2Im",
        [normal(5, 2, 75, 144), ints(12, 12), ints(5, 5)],
        lambda x: F.fold(x, 12, 5, padding=2),
        lambda x: F.fold(x, 12, 5, padding=2).mT,
        pads=[2] * 4,
    ),
    "AffineGrid": case(
        "AffineGrid",
        [normal(6, 3, 2, 3), ints(3, 1, 17, 23)],
        lambda theta: F.affine_grid(theta, (3, 1, 17, 23), False),
        lambda theta: F.affine_grid(theta, (3, 1, 17, 23), True),
    ),
    "CumProd": case(
        "CumProd",
        [np.exp(normal(7, 8, 600, scale=0.05)), np.array(1)],
        in_f32(lambda x: torch.from_numpy(np.cumprod(x.numpy(), 1))),
        lambda x: x.cumprod(1) / x,
    ),
    "LogCumSumExp": case(
        "LogCumSumExp",
        [normal(7, 8, 600)],
        in_f32(lambda x: torch.from_numpy(np.logaddexp.accumulate(x.numpy(), 1))),
        lambda x: x.cummax(1).values,
        axis=1,
    ),
    "LRN": case(
        "LRN",
        [SQUARE.reshape(2, 24, 8, 8)],
        in_f32(lambda x: F.local_response_norm(x, 5, 0.5)),
        in_f32(lambda x: F.local_response_norm(x, 4, 0.5)),
        size=5,
        alpha=0.5,
    ),
    "ScatterElements by the mean": case(
        "ScatterElements",
        [SQUARE[:4], TARGETS, SQUARE],
        lambda x, rows: x.scatter_reduce(0, torch.tensor(TARGETS), rows, "mean"),
        lambda x, rows: x.scatter_reduce(0, torch.tensor(TARGETS), rows, "mean", include_self=False),
        reduction="mean",
    ),
    "Log1p": case("Log1p", [abs(SQUARE)], torch.log1p, lambda x: x / (1 + x / 2)),
    "Expm1": case("Expm1", [SQUARE], torch.expm1, torch.exp),
    "SwiGLU": case("SwiGLU", [SQUARE, SQUARE[::-1].copy()], lambda a, b: F.silu(a) * b, lambda a, b: F.gelu(a) * b),
    "GeGLU": case("GeGLU", [SQUARE, SQUARE[::-1].copy()], lambda a, b: F.gelu(a) * b, lambda a, b: F.gelu(b) * a),
    "LpNormalization": case("LpNormalization", [SQUARE], F.normalize, lambda x: F.normalize(x, dim=0)),
    "MeanVarianceNormalization": case(
        "MeanVarianceNormalization", [SQUARE], lambda x: F.layer_norm(x, [64], eps=0), F.normalize, axes=[1]
    ),
    "LpPool": case(
        "LpPool",
        [SQUARE[None, None]],
        lambda x: F.lp_pool2d(x, 2, 3, 1),
        lambda x: 3 * F.avg_pool2d(x.abs(), 3, 1),
        kernel_shape=[3, 3],
    ),
    "GlobalLpPool": case(
        "GlobalLpPool", [SQUARE[None]], lambda x: x.norm(dim=2, keepdim=True), lambda x: x[..., 8:].norm(2, 2, True)
    ),
    "SoftmaxCrossEntropyLoss": case(
        "SoftmaxCrossEntropyLoss",
        [3 * SQUARE, LABELS],
        lambda x: F.cross_entropy(x, torch.tensor(LABELS), reduction="none"),
        lambda x: F.cross_entropy(x, torch.tensor(LABELS), reduction="none", label_smoothing=0.1),
        reduction="none",
    ),
    "GroupedMatMul": case(
        "GroupedMatMul",
        [SQUARE, normal(8, 4, 64, 32), EXPERTS],
        lambda x, w: torch.einsum("mk,mskn->msn", x, w[EXPERTS]),
        lambda x, w: torch.einsum("mk,mskn->msn", x, w[np.sort(EXPERTS)]),
    ),
    "Gemm with leading axes": case(
        "Gemm",
        [SQUARE.reshape(4, 12, 64), normal(8, 32, 64), normal(9, 32)],
        F.linear,
        lambda x, w, b: F.linear(x[..., :-1], w[:, :-1], b),
        transB=1,
    ),
    "CausalConvWithState": case(
        "CausalConvWithState",
        [SQUARE[None], normal(9, 48, 1, 4)],
        lambda x, w: F.silu(F.conv1d(F.pad(x, (3, 0)), w, groups=48)),
        lambda x, w: F.silu(F.conv1d(F.pad(x, (3, 0), "replicate"), w, groups=48)),
        activation="silu",
    ),
    "LinearAttention": case(
        "LinearAttention",
        [
            *(normal(seed, 2, 12, 32, scale=0.25) for seed in range(3)),
            None,
            -abs(normal(3, 2, 12, 2)),
            np.random.default_rng(2).random((2, 12, 2), np.float32),
        ],
        lambda *operands: delta_rule(*operands).to(operands[0].dtype),
        lambda *operands: delta_rule(*operands, forgets_first=False).to(operands[0].dtype),
        q_num_heads=2,
        kv_num_heads=2,
    ),
    "Attention with a cap and a bias": case(
        "Attention",
        [*HEADS, normal(4, 24, 24)],
        lambda *operands: attention(*operands, cap=2),
        lambda *operands: attention(*operands, cap=2, caps_first=False),
        softcap=2.0,
    ),
    "Attention with rows that see no key": case(
        "Attention",
        [*HEADS, SIGHT],
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, torch.tensor(SIGHT)),
        lambda q, k, v: torch.softmax((q @ k.mT / 4).masked_fill(torch.tensor(~SIGHT), -1e4), -1) @ v,
    ),
}


def single_node(op, operands, attributes, opset=29):
    given = {f"x{i}": value for i, value in enumerate(operands) if value is not None}
    inputs = {name: value for name, value in given.items() if value.dtype.kind == "f"}
    names = [f"x{i}" if value is not None else "" for i, value in enumerate(operands)]
    weights = {name: value for name, value in given.items() if name not in inputs}
    return model([node(op, names, ["y"], **attributes)], ["y"], inputs, weights, opset), inputs


@pytest.mark.parametrize("precision", DTYPES)
@pytest.mark.parametrize("name", CASES)
def test_a_right_port_passes_and_a_wrong_one_differs(ulpscope, name, precision):
    op, operands, right, wrong, attributes = CASES[name]
    subject, inputs = single_node(op, operands, attributes)
    tensors = [torch.from_numpy(value).to(DTYPES[precision]) for value in inputs.values()]
    ports = [port(*tensors).float().numpy() for port in (right, wrong)]
    assert [checked(ulpscope, subject, inputs, {"y": y}, precision).verdict for y in ports] == ["rounding", "differs"]
    # Its own run in that precision is a right port too.
    ulpscope("run", "model.onnx", "--inputs=inputs.npz", f"--precision={precision}", "-o", "own.safetensors")
    ulpscope("check", "model.onnx", "own.safetensors", "--inputs=inputs.npz", f"--precision={precision}")


@pytest.mark.parametrize("precision", DTYPES)
@pytest.mark.parametrize("kind", ["Hann", "Hamming", "Blackman"])
def test_a_symmetric_window_is_told_from_a_periodic_one(ulpscope, kind, precision):
    subject = model(
        [node(f"{kind}Window", ["size"], ["w"]), node("Mul", ["x", "w"], ["y"])],
        ["y"],
        {"x": SQUARE},
        {"size": np.array(64)},
        29,
    )
    for periodic, verdict in (True, "rounding"), (False, "differs"):
        window = getattr(torch, f"{kind.lower()}_window")(64, periodic).to(DTYPES[precision])
        dump = {"w": window, "y": torch.from_numpy(SQUARE).to(window.dtype) * window}
        dump = {name: value.float().numpy() for name, value in dump.items()}
        assert checked(ulpscope, subject, {"x": SQUARE}, dump, precision).verdict == verdict


@pytest.mark.parametrize(
    ("op", "port"),
    [("Hardmax", lambda x: np.eye(64)[x.argmax(1)]), ("ThresholdedRelu", lambda x: np.where(x > 1, x, 0))],
)
def test_a_choice_inside_an_operator_may_go_either_way_at_a_near_tie(ulpscope, op, port):
    x = SQUARE / 8 if op == "Hardmax" else SQUARE.copy()
    x[:2, 7], x[:2, 9] = 1, 1 + 2**-13
    subject, inputs = single_node(op, [x], {})
    rounded = x.astype(np.float16)
    assert (port(rounded) != port(x).astype(np.float16)).any()
    assert checked(ulpscope, subject, inputs, {"y": port(rounded).astype(np.float16)}, "f16").verdict == "rounding"
    assert checked(ulpscope, subject, inputs, {"y": port(-rounded).astype(np.float16)}, "f16").verdict == "differs"


@pytest.mark.parametrize("length", [400, 512, 2000])
def test_the_stft_of_onnxruntime_passes(ulpscope, length):
    subject, inputs = single_node("STFT", [*FRAMES[:2], torch.hann_window(length).numpy()], {}, 17)
    assert checked(ulpscope, subject, inputs, in_onnxruntime(subject, inputs)).verdict == "rounding"


@pytest.mark.parametrize("length", [1, 2, 3, 8, 45, 1021, 4096])
@pytest.mark.parametrize(("inverse", "onesided"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_the_dft_is_numpys_to_the_last_digits(ulpscope, length, inverse, onesided):
    x = np.random.default_rng(length).standard_normal((2, 50, 1 if onesided > inverse else 2))
    subject, inputs = single_node("DFT", [x, np.array(length)], {"inverse": inverse, "onesided": onesided})
    y = run(ulpscope, subject, inputs, "--precision=f64")["y"]
    transform = getattr(np.fft, f"{'i' * inverse}{'r' * onesided}fft")
    expected = transform(x @ [1, 1j] if x.shape[-1] == 2 else x[..., 0], length)
    # Each side takes up to three transforms of 13 passes, and each pass rounds once.
    limit = 39 * 2**-52 * abs(expected).max()
    np.testing.assert_allclose(y @ [1, 1j][: y.shape[-1]], expected, rtol=0, atol=limit)
