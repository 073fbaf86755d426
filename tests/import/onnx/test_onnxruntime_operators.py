"""The quantised and fused operators of onnxruntime, which also gives the expected values."""

import numpy as np
import pytest
from support.checking import normal
from support.onnx_models import command, model, node, onnx
from support.onnx_text import checked, in_onnxruntime

f32, i8, u8, i32 = np.float32, np.int8, np.uint8, np.int32
STANDARD = {"DynamicQuantizeLinear", "MatMulInteger", "ConvInteger", "QLinearMatMul", "QLinearConv"}
STANDARD |= {"SimplifiedLayerNormalization"}


def codes(seed, *shape, dtype=u8):
    """Signed codes have 7 bits, since the kernels of some processors saturate with 8."""
    low, high = (-64, 64) if dtype == i8 else (0, 256)
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def scales(seed, *shape):
    return np.random.default_rng(seed).uniform(0.01, 0.02, shape).astype(f32)


def coded(seed, *shape):
    return [codes(seed, *shape), f32(0.02 + seed / 1000), u8(120 + seed)]


def tables(length, pairs):
    angles = np.outer(np.arange(length), 0.7 ** np.arange(pairs))
    return [np.cos(angles).astype(f32), np.sin(angles).astype(f32)]


def case(op, operands, results="y", given="in0", **attributes):
    """One operand is the input, and the others are weights. Each letter of `results` is a name, and - a gap."""
    names = ["" if value is None else f"in{i}" for i, value in enumerate(operands)]
    values = {name: np.asarray(value) for name, value in zip(names, operands, strict=True) if name}
    inputs = {given: values.pop(given)}
    outputs = [name.strip("-") for name in results]
    call = node(op, names, outputs, domain="" if op in STANDARD else "com.microsoft", **attributes)
    made = model([call], filter(None, outputs), inputs, values)
    made.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return made, inputs


def nbits(bits=4, zero_points=None, bias=None, **attributes):
    """The depth of 80 leaves the last of three blocks half empty."""
    operands = [normal(0, 2, 5, 80), codes(1, 12, 3, 4 * bits), scales(2, 36), zero_points, None, bias]
    return case("MatMulNBits", operands, K=80, N=12, bits=bits, block_size=32, **attributes)


def attention(mask=None, past=None, bias=None, results="y", **attributes):
    operands = [X, normal(1, 32, 96, scale=0.2), normal(2, 96), mask, past, bias]
    return case("Attention", operands, results, num_heads=4, **attributes)


def group_query(count, lengths, room, *more, packed=False, **attributes):
    parts = [normal(seed, len(lengths), count, 16 * heads) for seed, heads in enumerate([4, 2, 2])]
    parts = [np.concatenate(parts, -1), None, None] if packed else parts
    past = [normal(seed, len(lengths), 2, room, 16) if room else None for seed in (3, 4)]
    operands = [*parts, *past, np.array(lengths, i32) - 1, i32(max(lengths)), *more]
    return case("GroupQueryAttention", operands, "ykv", num_heads=4, kv_num_heads=2, **attributes)


X, OTHER, GAIN, SHIFT = normal(0, 2, 5, 32), normal(9, 2, 5, 32), 1 + normal(1, 32, scale=0.1), normal(2, 32)
IMAGE, KERNEL = normal(0, 2, 4, 7, 7), normal(1, 6, 4, 3, 3, scale=0.2)
RESULT = [f32(0.05), u8(128)]
MATRIX = [codes(1, 32, 12, dtype=i8), scales(2, 12), np.zeros(12, i8)]
FILTERS = [codes(1, 6, 2, 3, 3, dtype=i8), scales(2, 6), np.zeros(6, i8)]
BIAS = np.arange(-6000, 6000, 1000, dtype=i32)
PADDING = np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], i32)
IDS = codes(0, 2, 5).astype(i32) % 9
EMBEDDING = [IDS, IDS % 2, normal(1, 9, 32), normal(2, 7, 32), normal(3, 2, 32), GAIN, SHIFT]
QKV = [X, OTHER, normal(3, 2, 5, 32)]
PAST = [normal(seed, 2, 4, 3, 8) for seed in (4, 5)]
POSITIONS = np.array([[3, 1, 4, 1, 5], [0, 2, 6, 5, 3]])

CASES = {
    "dynamic quantiser": case("DynamicQuantizeLinear", [X], "ysz"),
    "dynamic quantiser of zeros": case("DynamicQuantizeLinear", [0 * X], "ysz"),
    "integer product": case("MatMulInteger", [codes(0, 2, 5, 32), MATRIX[0], u8(7), codes(3, 12, dtype=i8)]),
    "integer convolution": case(
        "ConvInteger", [codes(0, 2, 2, 7, 7), codes(1, 6, 2, 3, 3), u8(9), u8(100)], pads=[1] * 4
    ),
    "QLinearMatMul": case("QLinearMatMul", [*coded(0, 2, 5, 32), *MATRIX, *RESULT]),
    "QLinearConv": case("QLinearConv", [*coded(0, 2, 4, 7, 7), *FILTERS, *RESULT, BIAS[:6]], group=2, pads=[1] * 4),
    "QGemm": case("QGemm", [*coded(0, 5, 32), *MATRIX, BIAS, *RESULT], alpha=0.5),
    "QGemm to floats": case("QGemm", [*coded(0, 32, 5), MATRIX[0].T, *MATRIX[1:], BIAS], transA=1, transB=1),
    "DynamicQuantizeMatMul": case("DynamicQuantizeMatMul", [X, *MATRIX, SHIFT[:12]]),
    "MatMulIntegerToFloat": case(
        "MatMulIntegerToFloat", [codes(0, 5, 32), MATRIX[0], f32(0.1), MATRIX[1], u8(9), None, SHIFT[:12]]
    ),
    "16-bit quantiser": case("QuantizeLinear", [X, f32(1e-4), np.uint16(30000)]),
    "16-bit dequantiser": case("DequantizeLinear", [codes(0, 5, 12).astype(np.int16), scales(1, 5)], axis=0),
    "QLinearAdd": case("QLinearAdd", [*coded(0, 5, 32), *coded(3, 32), f32(0.0517), u8(128)]),
    "QLinearMul": case("QLinearMul", [*coded(0, 5, 32), *coded(1, 5, 1), *RESULT]),
    "QLinearSigmoid": case("QLinearSigmoid", [codes(0, 5, 32, dtype=i8), f32(0.1), None, f32(0.01), None]),
    "QLinearLeakyRelu": case("QLinearLeakyRelu", [*coded(0, 5, 32), *RESULT], alpha=0.3),
    "QLinearSoftmax": case("QLinearSoftmax", [*coded(0, 2, 5, 3), f32(1 / 256), u8(0)], axis=1, opset=13),
    "old QLinearSoftmax": case("QLinearSoftmax", [*coded(0, 2, 5, 3), f32(1 / 256), u8(0)], axis=1, opset=11),
    "QLinearAveragePool": case(
        "QLinearAveragePool", [*coded(0, 2, 4, 7, 7), *RESULT], kernel_shape=[3, 3], pads=[1] * 4
    ),
    "pool with channels last": case("QLinearGlobalAveragePool", [*coded(0, 2, 3, 3, 8), *RESULT], channels_last=1),
    "QLinearConcat": case("QLinearConcat", [*RESULT, *coded(0, 5, 3), *coded(1, 5, 4)], axis=1),
    "QLinearWhere": case("QLinearWhere", [X > 0, *coded(0, 2, 5, 32), *coded(1, 32), *RESULT]),
    "4 bits": nbits(bias=SHIFT[:12]),
    "4 bits with zero points": nbits(zero_points=codes(3, 24)),
    "4 bits with float zero points": nbits(zero_points=7 + normal(3, 36)),
    "4 bits on int8 activations": nbits(accuracy_level=4),
    "2 bits": nbits(2, codes(3, 12)),
    "8 bits": nbits(8, codes(3, 36)),
    "gather of packed bytes": case(
        "GatherBlockQuantized", [codes(1, 9, 48), IDS, scales(2, 9, 3), codes(3, 9, 2)], given="in1", block_size=32
    ),
    "SkipLayerNormalization": case(
        "SkipLayerNormalization", [X, OTHER, GAIN, SHIFT, normal(5, 32)], "y--s", epsilon=0.1
    ),
    "SkipSimplifiedLayerNormalization": case("SkipSimplifiedLayerNormalization", [X, OTHER, GAIN, SHIFT], "y--s"),
    "SimplifiedLayerNormalization": case("SimplifiedLayerNormalization", [X, GAIN], epsilon=0.1),
    "EmbedLayerNormalization": case("EmbedLayerNormalization", [*EMBEDDING, PADDING], "yms"),
    "embedding at given positions": case("EmbedLayerNormalization", [*EMBEDDING, None, POSITIONS.astype(i32)], "ym"),
    "QEmbedLayerNormalization": case(
        "QEmbedLayerNormalization",
        [
            IDS,
            IDS % 2,
            *(codes(seed, *weight.shape) for seed, weight in enumerate(EMBEDDING[2:])),
            PADDING,
            *scales(1, 5),
            *codes(9, 5),
        ],
        "ym",
    ),
    "Gelu": case("Gelu", [X]),
    "BiasGelu": case("BiasGelu", [X, SHIFT]),
    "FastGelu": case("FastGelu", [X, SHIFT]),
    "QuickGelu": case("QuickGelu", [X]),
    "FusedMatMul": case("FusedMatMul", [X, normal(1, 2, 7, 5)], alpha=0.3, transA=1, transB=1),
    "FusedGemm": case("FusedGemm", [X[0], OTHER[0], SHIFT[:5]], transB=1, activation="LeakyRelu", activation_alpha=0.2),
    "FusedConv": case("FusedConv", [IMAGE, KERNEL, SHIFT[:6]], activation="Clip", activation_params=[-0.5, 1.0]),
    "FusedConv with a sum": case(
        "FusedConv",
        [IMAGE, KERNEL, SHIFT[:6], normal(3, 2, 6, 5, 5)],
        activation="HardSigmoid",
        activation_params=[0.3, 0.4],
    ),
    "Attention": attention(qkv_hidden_sizes=[24, 24, 48], scale=0.2, bias=normal(3, 1, 4, 5, 5)),
    "Attention with lengths": attention(np.array([3, 5], i32)),
    "Attention with ends and starts": attention(np.array([4, 5, 1, 2], i32)),
    "Attention with padding": attention(PADDING, mask_filter_value=-3.0),
    "Attention with a square mask": attention(np.tril(np.ones((2, 5, 5), i32))),
    "Attention with a past": attention(np.ones((2, 8), i32), np.stack(PAST), results="yp", unidirectional=1),
    "QAttention": case(
        "QAttention",
        [codes(0, 2, 5, 32), codes(1, 32, 96, dtype=i8), normal(2, 96), f32(0.01), scales(3, 96) / 4, PADDING, u8(128)],
        num_heads=4,
    ),
    "MultiHeadAttention": case("MultiHeadAttention", [*QKV, normal(4, 96), PADDING], num_heads=4),
    "MultiHeadAttention with a past": case(
        "MultiHeadAttention", [*QKV, None, None, normal(6, 2, 1, 5, 8), *PAST], "ykv", num_heads=4, unidirectional=1
    ),
    "cross attention": case("MultiHeadAttention", [X, *PAST], num_heads=4),
    "prompt": group_query(5, [5, 5], 0, softcap=2.0),
    "packed prompt with a window": group_query(6, [6], 0, packed=True, local_window_size=3),
    "rotated prompt": group_query(5, [5, 5], 0, *tables(9, 8), do_rotary=1, rotary_interleaved=1),
    "next tokens of unequal sequences": group_query(1, [7, 4], 6, *tables(9, 8), do_rotary=1),
    "next tokens in a longer cache": group_query(3, [7], 9, *tables(9, 8), do_rotary=1, scale=0.1),
    "next token with a position and a bias": group_query(
        1, [4], 3, *tables(9, 8), np.array([[7]]), normal(5, 1, 4, 1, 4), do_rotary=1
    ),
    "RotaryEmbedding": case("RotaryEmbedding", [X, POSITIONS, *tables(9, 4)]),
    "rotation from an offset": case(
        "RotaryEmbedding", [normal(0, 2, 3, 5, 8), np.array([2]), *tables(9, 4)], interleaved=1
    ),
    "partial rotation": case("RotaryEmbedding", [X, POSITIONS, *tables(9, 2)], num_heads=4, rotary_embedding_dim=4),
}


@pytest.mark.parametrize("name", CASES)
def test_onnxruntime_passes_as_a_port_of_each(ulpscope, name):
    source, inputs = CASES[name]
    dump = in_onnxruntime(source, inputs)
    report = checked(ulpscope, source, inputs, dump)
    # A constant output tests nothing, so those cases are held to equality.
    assert report.verdict in ("identical", "rounding") or all(stage["unequal"] == 0 for stage in report["stages"]), (
        report
    )
    assert len(report["stages"]) == len(dump)


@pytest.mark.parametrize(
    ("made", "message"),
    [
        (attention(do_rotary=1), "do_rotary = 1 is not supported"),
        (attention(np.zeros(8, i32)), "offsets of packed sequences, is not supported"),
        (group_query(5, [5], 0, None, None, None, None, SHIFT[:4]), "the input head_sink is not supported"),
        (group_query(5, [5], 0, q_norm_epsilon=0.1), "attribute GroupQueryAttention.q_norm_epsilon"),
        (case("SkipLayerNormalization", [X, OTHER, GAIN], "ym"), "the output mean is not supported"),
        (case("FusedConv", [IMAGE, KERNEL], activation="Exp"), 'the activation "Exp" is not supported'),
        (case("NhwcMaxPool", [IMAGE]), "operator com.microsoft.NhwcMaxPool"),
        (nbits(3), "bits = 3 is not supported"),
        (nbits(zero_points=codes(3, 18)), "zero_points must be 12 rows of 2 bytes, but is u8 [18]"),
        (case("MatMulNBits", [X, codes(0, 4), scales(0, 1)], K=32, N=1, block_size=0), "block_size must be from 1"),
        (case("MatMulInteger", [codes(0, 1, 32), MATRIX[0], codes(1, 3)]), "a zero point of shape [3] does not suit"),
    ],
)
def test_what_is_not_implemented_or_malformed_is_refused_by_name(ulpscope, made, message):
    assert message in ulpscope(*command(ulpscope, *made), status=2).stderr
