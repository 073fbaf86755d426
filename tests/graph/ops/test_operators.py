"""What ONNX's node tests leave out: older opsets, sizes that are split into pieces, and malformed nodes."""

import numpy as np
import pytest
from support.harness import optional_module
from support.onnx_models import model, node, onnx, refusal, run

onnxruntime = optional_module("onnxruntime")
onnxruntime.set_default_logger_severity(3)
RANDOM = np.random.default_rng(0)
I64 = np.iinfo(np.int64)


def f(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def case(op, opset, *operands, results=1, **attributes):
    """A model of one node. None is an omitted operand."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(operands)]
    weights = {name: value for name, value in zip(names, operands, strict=True) if name}
    outputs = [f"y{i}" for i in range(results)]
    return model([node(op, names, outputs, **attributes)], outputs, weights=weights, opset=opset)


def title(value):
    return f"{value.graph.node[0].op_type}-{value.opset_import[0].version}" if hasattr(value, "graph") else ""


def resize(opset, x, scales, transform, **attributes):
    return case(
        "Resize", opset, x, floats(), floats(1, 1, *scales), coordinate_transformation_mode=transform, **attributes
    )


def recurrent(op, gates, *states, **attributes):
    weights = f(2, gates * 4, 5), f(2, gates * 4, 4), f(2, gates * 8)
    lengths = np.array([6, 2, 4], np.int32)
    attributes |= {"hidden_size": 4, "direction": "bidirectional", "results": gates - 1}
    return case(op, 14, f(6, 3, 5), *weights, lengths, *states, **attributes)


CASES = [
    # Operators whose operands or meaning have changed.
    case("Softmax", 11, f(3, 4, 5)),
    case("LogSoftmax", 12, f(3, 4, 5), axis=0),
    case("Squeeze", 11, f(1, 3, 1), axes=[-1]),
    case("Squeeze", 11, f(1, 3, 1)),
    case("Unsqueeze", 11, f(3, 2), axes=[-1, 0]),
    case("Split", 11, f(2, 7), axis=1, split=[3, 0, 4], results=3),
    case("Split", 13, f(6, 2), results=3),
    case("ReduceSum", 11, f(3, 4, 5), axes=[0, -1], keepdims=0),
    *(case(op, 17, f(3, 4, 5), axes=[1]) for op in ["ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceProd"]),
    case("Dropout", 11, f(4), ratio=0.3),
    case("BatchNormalization", 11, f(2, 3, 4), f(3), f(3), f(3), abs(f(3))),
    case("GroupNormalization", 21, f(2, 6, 50, 40), f(6), f(6), num_groups=3),
    case("GridSample", 16, f(2, 3, 5, 6), f(2, 30, 40, 2), mode="bilinear", padding_mode="reflection"),
    case("GridSample", 20, f(1, 2, 5, 6), f(1, 9, 8, 2), mode="cubic", align_corners=1),
    resize(11, f(1, 2, 5, 10), (2, 0.7), "tf_half_pixel_for_nn", nearest_mode="floor"),
    resize(11, f(1, 2, 10, 10), (0.6, 1.5), "asymmetric", nearest_mode="floor"),
    resize(13, f(1, 3, 60, 70), (2, 2.5), "pytorch_half_pixel", mode="linear"),
    resize(13, f(1, 3, 9, 8), (2, 3), "align_corners", mode="cubic"),
    # Large enough for several pieces, whose edges fall inside rows.
    case("Sub", 13, f(7, 1, 131), f(67, 1)),
    case("Where", 16, f(70, 1, 9) > 0, f(61, 9), f(1)),
    case("Transpose", 13, f(5, 67, 3, 41), perm=[2, 0, 3, 1]),
    case("Gather", 13, f(3, 50, 70), RANDOM.integers(-50, 50, (11, 13)), axis=1),
    case("GatherElements", 13, f(200, 150), RANDOM.integers(-150, 150, (190, 101)), axis=1),
    case("Concat", 13, f(300, 70), f(300, 0), f(300, 1), axis=-1),
    case("Softmax", 13, f(9, 130, 33), axis=1),
    case("LayerNormalization", 17, f(70, 301) + 3, f(301), f(301), results=3),
    case("Gelu", 20, f(20001) * 3),
    case("Gelu", 20, f(20001) * 3, approximate="tanh"),
    case("MatMul", 13, f(3, 1, 40, 70), f(2, 70, 50)),
    case("Conv", 11, f(2, 6, 61, 59), f(8, 3, 3, 2), f(8), group=2, dilations=[1, 2], pads=[1, 0, 2, 1]),
    case("Conv", 11, f(1, 4, 9, 8, 7), f(4, 1, 3, 3, 2), group=4, strides=[2, 1, 3], auto_pad="SAME_LOWER"),
    case("ConvTranspose", 11, f(2, 4, 45, 47), f(4, 3, 4, 3), f(6), group=2, strides=[2, 3], pads=[1, 0, 1, 2]),
    case(
        "MaxPool", 12, f(2, 3, 70, 61), kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 1, 1], ceil_mode=1, results=2
    ),
    case("AveragePool", 19, f(2, 3, 70, 61), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, count_include_pad=1),
    # Corners.
    case("Slice", 13, f(5, 6), ints(I64.max, -2), ints(I64.min, -100), ints(0, -1), ints(-2, -1)),
    case("Pad", 13, f(4, 5), ints(2, -1, 1, 3), mode="reflect"),
    case("Tile", 13, f(2, 1, 3), ints(2, 3, 2)),
    case("MatMul", 13, RANDOM.integers(-(2**30), 2**30, (2, 3, 4)), RANDOM.integers(-(2**30), 2**30, 4)),
    case("Div", 14, ints(7, -7, 2**62 + 1), ints(-2, 2, 1)),
    case("Pow", 15, f(3, 1), floats(3)[None, None]),
    case("TopK", 11, np.round(f(9, 4)), ints(5), axis=0, results=2),
    case("Range", 11, np.float32(0), np.float32(1), np.float32(0.125)),
    case("Einsum", 12, f(2, 3, 4), f(4, 5), f(2, 5, 6), equation="bij,jk,bkl->lb"),
    case("Einsum", 12, f(2, 1, 3, 4), f(1, 5, 4, 2), equation="...ij, ...jk"),
    case("Attention", 23, f(2, 4, 5, 8), f(2, 2, 5, 8), f(2, 2, 5, 6), is_causal=1, softcap=2.0),
    recurrent("LSTM", 4, f(2, 3, 4), f(2, 3, 4), f(2, 12)),
    recurrent("LSTM", 4, clip=0.7, input_forget=1),
    recurrent("GRU", 3, f(2, 3, 4), linear_before_reset=1, activations=["HardSigmoid", "Tanh"] * 2),
]


@pytest.mark.parametrize("subject", CASES, ids=title)
def test_agrees_with_onnxruntime_on_any_number_of_threads(ulpscope, subject):
    expected = onnxruntime.InferenceSession(subject.SerializeToString()).run(None, {})
    alone, together = (run(ulpscope, subject, None, "--precision=f64", f"--threads={n}") for n in (1, 3))
    for i, theirs in enumerate(expected):
        ours = alone[f"y{i}"]
        assert ours.tobytes() == together[f"y{i}"].tobytes()
        assert ours.shape == theirs.shape
        if theirs.dtype.kind == "f":
            # onnxruntime computes in f32, and no result here takes more than about 128 roundings.
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=128 * 2**-24 * abs(theirs).max(initial=0))
        else:
            np.testing.assert_array_equal(ours, theirs)


def test_group_normalization_had_a_scale_for_each_group_before_opset_21(ulpscope):
    x, scale, bias = f(2, 6, 5), f(3), f(3)
    groups = x.astype(np.float64).reshape(2, 3, 10)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 0.25)
    actual = run(ulpscope, case("GroupNormalization", 18, x, scale, bias, num_groups=3, epsilon=0.25))["y0"]
    np.testing.assert_array_equal(actual, (normal * scale[:, None] + bias[:, None]).reshape(x.shape).astype(np.float32))


def test_only_casts_to_eight_bits_or_fewer_round_in_f64(ulpscope):
    for to, expected in (onnx.TensorProto.FLOAT16, float(np.float32(1.1))), (onnx.TensorProto.FLOAT8E4M3FN, 1.125):
        assert run(ulpscope, case("Cast", 19, floats(1.1), to=to), None, "--precision=f64")["y0"] == expected


MALFORMED = [
    (case("Add", 18, f(2, 3), f(4)), "shapes [2, 3] and [4] do not broadcast"),
    (case("Add", 18, f(2), ints(1, 2)), "f32 and i64"),
    (case("Add", 18, f(2)), "has 1 operands, and needs at least 2"),
    (case("BitShift", 18, np.uint8([1]), np.uint8([1])), "needs a direction"),
    (case("Div", 18, ints(1), ints(0)), "divided by zero"),
    (case("Sub", 18, np.uint64([1]), np.uint64([2])), "2^63"),
    (case("Gather", 18, f(3, 2), ints(3)), "index 3 is outside an axis of extent 3"),
    (case("GatherND", 18, f(3, 2), ints(0, 0, 0)), "do not suit data of shape [3, 2]"),
    (case("GatherElements", 18, f(2, 2), np.zeros((2, 3), np.int64)), "reach outside"),
    (case("ScatterND", 18, f(3, 2), ints(1)[None], f(1, 1)), "updates must have shape [1, 2]"),
    (case("Reshape", 18, f(2, 3), ints(4, -1)), "shape [2, 3] cannot become [4, -1]"),
    (case("Transpose", 18, f(2, 3), perm=[1, 1]), "axis 1 is listed twice"),
    (case("Softmax", 18, f(2, 3), axis=2), "axis 2 does not exist"),
    (case("Concat", 18, f(2, 3), f(3), axis=1), "cannot be joined"),
    (case("Split", 18, f(4), ints(5, -1), results=2), "do not split"),
    (case("Pad", 18, f(4), ints(I64.max, 1)), "too large"),
    (case("Expand", 18, f(1), ints(2**20, 2**20)), "the limit is 16 GiB"),
    (case("TopK", 18, f(4), ints(5), results=2), "5 values cannot be taken"),
    (case("MatMul", 18, f(2, 3), f(2, 3)), "cannot be multiplied"),
    (case("Conv", 18, f(1, 3, 5), f(2, 2, 3)), "does not suit weights of shape [2, 2, 3]"),
    (case("Conv", 18, f(1, 1, 2), f(1, 1, 3)), "Is the input too small?"),
    (case("MaxPool", 18, f(1, 1, 4), kernel_shape=[2], strides=[0]), "strides must be"),
    (case("Resize", 18, f(4), None, floats(np.nan)), "cannot be resized"),
    (case("Resize", 18, f(4), None, floats(2), mode="area"), 'mode "area" is not supported'),
    (case("LayerNormalization", 18, f(1, 3), f(2, 3)), "must have shape [1, 3]"),
    (case("Einsum", 18, f(2, 3), equation="ij->ik"), "subscript k"),
    (case("LSTM", 18, f(2, 1, 3), f(1, 8, 4), f(1, 8, 2)), "W must have shape [1, 8, 3]"),
    (case("Attention", 23, f(1, 3, 2, 4), f(1, 2, 2, 4), f(1, 2, 2, 4)), "3 query heads"),
]


@pytest.mark.parametrize(("subject", "words"), MALFORMED, ids=title)
def test_a_malformed_node_is_refused_with_what_was_found(ulpscope, subject, words):
    message = refusal(ulpscope, subject)
    assert words in message
    assert subject.graph.node[0].op_type in message
