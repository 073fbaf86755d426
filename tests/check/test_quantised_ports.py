"""Files that onnxruntime's quantisers and optimisers wrote, as ports of the models that they were given."""

import json
import logging

import numpy as np
import pytest
from support.checking import STATUS, Checked, normal
from support.harness import optional_module
from support.onnx_models import onnx
from support.onnx_text import checked, in_onnxruntime, onnxruntime, parsed

quantization = optional_module("onnxruntime.quantization")
nbits = optional_module("onnxruntime.quantization.matmul_nbits_quantizer")
float16 = optional_module("onnxruntime.transformers.float16")
logging.getLogger(nbits.__name__).setLevel(logging.ERROR)
Type = quantization.QuantType


def network(text, x, **shapes):
    """Each weight is scaled to keep the size of the activations."""
    made = parsed(text, opset=21)
    for seed, (name, shape) in enumerate(shapes.items(), 1):
        depth = 16 if len(shape) == 1 else shape[0] if len(shape) == 2 else np.prod(shape[1:])
        made.graph.initializer.append(onnx.numpy_helper.from_array(normal(seed, *shape, scale=depth**-0.5), name))
    return made, x


DENSE = network(
    """g (float[32,128] x) => (float[32,64] y) {
      a = MatMul(x, u)  biased = Add(a, bias)  b = Relu(biased)  y = MatMul(b, v) }""",
    normal(0, 32, 128),
    u=(128, 96),
    bias=(96,),
    v=(96, 64),
)
CONVOLUTIONS = network(
    """g (float[4,8,12,12] x) => (float[4,32] y) <float low = {0}, float high = {1.5}> {
      a = Conv<pads=[1,1,1,1]>(x, u, ub)  b = Relu(a)  pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
      c = Conv<pads=[1,1,1,1]>(pooled, v, vb)  d = Clip(c, low, high)  sum = Add(d, pooled)
      flat = Flatten(sum)  y = Gemm<transB=0>(flat, w, wb) }""",
    normal(0, 4, 8, 12, 12),
    u=(16, 8, 3, 3),
    ub=(16,),
    v=(16, 16, 3, 3),
    vb=(16,),
    w=(576, 32),
    wb=(32,),
)
ENCODER = network(
    """g (int64[24] x) => (float[24,64] y) {
      e = Gather(table, x)  n = LayerNormalization(e, gain)  q = MatMul(n, u)  k = Transpose(n)  s = MatMul(q, k)
      p = Softmax(s)  mixed = MatMul(p, n)  sum = Add(mixed, n)  y = MatMul(sum, v) }""",
    np.arange(24) * 7 % 40,
    table=(40, 64),
    gain=(64,),
    u=(64, 64),
    v=(64, 64),
)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, x):
        self.batches = iter([{"x": x}])

    def get_next(self):
        return next(self.batches, None)


def dynamic(**options):
    return lambda source, target, x: quantization.quantize_dynamic(source, target, **options)


def static(form="QDQ", gain=1, **options):
    """Calibrates on the input times `gain`."""
    return lambda source, target, x: quantization.quantize_static(
        source, target, Calibration(x * gain), quantization.QuantFormat[form], **options
    )


def four_bits(**options):
    def write(source, target, x):
        quantiser = nbits.MatMulNBitsQuantizer(onnx.load(source), block_size=32, **options)
        quantiser.process()
        onnx.save(quantiser.model.model, target)

    return write


def optimised(write=None):
    """Adds the fusions that onnxruntime makes when it loads a model."""

    def fuse(source, target, x):
        if write:
            write(source, source := target.with_name("unfused.onnx"), x)
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(target)
        onnxruntime.InferenceSession(source, options)

    return fuse


UNSIGNED = {"activation_type": Type.QUInt8}
SCHEMES = {
    "dynamic": dynamic(),
    "dynamic by channel": dynamic(per_channel=True),
    "dynamic and fused": optimised(dynamic(weight_type=Type.QUInt8)),
    "QDQ": static(),
    "QDQ by channel": static(per_channel=True, **UNSIGNED),
    "QDQ in 16 bits": static(activation_type=Type.QUInt16),
    "symmetric QDQ": static(extra_options={"ActivationSymmetric": True, "AddQDQPairToWeight": True}),
    "QOperator": static("QOperator", per_channel=True, **UNSIGNED),
    "4 bits": four_bits(is_symmetric=True),
    "4 bits with zero points on int8": four_bits(is_symmetric=False, accuracy_level=4),
    "4-bit tables": four_bits(op_types_to_quantize=("MatMul", "Gather"), quant_axes=(("MatMul", 0), ("Gather", 1))),
    "fused": optimised(),
}
NETWORKS = {"dense": DENSE, "convolutions": CONVOLUTIONS, "encoder": ENCODER}


def port_of(ulpscope, subject, write):
    source, x = subject
    onnx.save(source, ulpscope.folder / "model.onnx")
    np.savez(ulpscope.folder / "x.npz", x=x)
    write(ulpscope.folder / "model.onnx", ulpscope.folder / "port.onnx", x)
    return onnx.load(ulpscope.folder / "port.onnx")


def judged(ulpscope, port, *options, reference="model.onnx"):
    onnx.save(port, ulpscope.folder / "judged.onnx")
    result = ulpscope("check", reference, "judged.onnx", "--inputs", "x.npz", "--json", *options, status=None)
    report = Checked(json.loads(result.stdout))
    assert result.returncode == STATUS.get(report.get("verdict")), result.stdout
    return report


def change(port, name, function, copy_as=None):
    """Edits an initializer, or adds an edited copy."""
    tensor = next(tensor for tensor in port.graph.initializer if tensor.name == name)
    values = onnx.numpy_helper.to_array(tensor)
    edited = onnx.numpy_helper.from_array(np.asarray(function(values.copy()), values.dtype), copy_as or name)
    (port.graph.initializer.add() if copy_as else tensor).CopyFrom(edited)


def kinds(stage):
    return [cause["kind"] for cause in stage["causes"]]


def one_index(function):
    def edit(values):
        values.flat[5] = function(values.flat[5])
        return values

    return edit


@pytest.mark.parametrize(
    ("subject", "scheme"),
    [(subject, scheme) for subject in NETWORKS for scheme in SCHEMES if subject != "convolutions" or "4" not in scheme],
)
def test_each_quantiser_passes(ulpscope, subject, scheme):
    report = judged(ulpscope, port_of(ulpscope, NETWORKS[subject], SCHEMES[scheme]))
    assert report.verdict in ("rounding", "identical"), report


def test_weights_in_f16_pass_with_subnormal_scales_and_ties(ulpscope):
    source = onnx.ModelProto.FromString(DENSE[0].SerializeToString())
    change(source, "u", lambda u: u * np.where(np.arange(96) < 32, 1e-4, 1))
    # The step of the first block is 1/8, and its second weight is a tie only once it is rounded to f16.
    change(source, "v", lambda v: np.vstack([np.full((1, 64), -1), np.full((1, 64), 1.0002 / 16), v[2:]]))

    def write(source, target, x):
        onnx.save(float16.convert_float_to_float16(onnx.load(source)), target)
        four_bits()(target, target, x)

    assert judged(ulpscope, port_of(ulpscope, (source, DENSE[1]), write)).verdict == "rounding"


@pytest.mark.parametrize("scheme", ["QDQ", "QOperator"])
def test_a_bias_of_one_number_passes(ulpscope, scheme):
    text = "g (float[1,64] x) => (float[1,1] y) { y = Gemm<transB=0>(x, u, bias) }"
    subject = network(text, normal(0, 1, 64), u=(64, 1), bias=(1,))
    assert judged(ulpscope, port_of(ulpscope, subject, SCHEMES[scheme])).verdict == "rounding"


def test_a_class_that_the_quantisers_change_withholds_the_pass(ulpscope):
    text = "g (float[512,64] x) => (int64[512,1] y) { scores = MatMul(x, u)  y = ArgMax<axis=1>(scores) }"
    report = judged(ulpscope, port_of(ulpscope, network(text, normal(0, 512, 64), u=(64, 10)), static()))
    assert (report.verdict, report.stage("scores")["verdict"]) == ("undecided", "rounding")


def test_a_weight_with_no_counterpart_withholds_the_pass_and_proves_nothing(ulpscope):
    port = port_of(ulpscope, DENSE, dynamic())
    model = onnx.load(ulpscope.folder / "model.onnx")
    change(model, "v", lambda v: v[:, :32], copy_as="left")
    change(model, "v", lambda v: v[:, 32:], copy_as="right")
    model.graph.initializer.pop(2)
    model.graph.node.insert(0, onnx.helper.make_node("Concat", ["left", "right"], ["v"], axis=1))
    change(model, "left", lambda v: v[::-1])
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(96)[::-1].copy(), "order"))
    model.graph.node.insert(0, onnx.helper.make_node("Gather", ["left", "order"], ["sorted"]))
    model.graph.node[1].input[0] = "sorted"
    onnx.save(model, ulpscope.folder / "model.onnx")
    report = judged(ulpscope, port)
    assert report.verdict == "undecided"
    assert "pairs with none of the model's" in report.stage("y")["notes"][0]


def test_an_output_has_the_error_of_the_port_as_it_is(ulpscope):
    port = port_of(ulpscope, DENSE, static(**UNSIGNED))
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor).astype(float) for tensor in port.graph.initializer}
    u, bias, v = (
        (weights[f"{n}_quantized"] - weights[f"{n}_zero_point"]) * weights[f"{n}_scale"] for n in ("u", "bias", "v")
    )
    exact = np.maximum(DENSE[1] @ u + bias, 0) @ v
    # Asking for the inner values keeps onnxruntime from its integer kernels, which saturate on some processors.
    inner = [own.output[0] for own in port.graph.node if own.op_type == "MatMul"]
    error = np.linalg.norm(in_onnxruntime(port, {"x": DENSE[1]}, *inner)["y"] - exact) / np.linalg.norm(exact)
    stage = judged(ulpscope, port).stage("y")
    # The two runs part only at near ties, which are a few among thousands of roundings.
    assert stage["relative_rms"] == pytest.approx(error, rel=0.05)


@pytest.mark.parametrize(
    ("scheme", "tensor", "edit", "cause", "text"),
    [
        ("dynamic", "v_scale", lambda s: s * 127 / 128, "quantiser_scale", "The scale is 0.992 times"),
        ("dynamic by channel", "v_scale", one_index(lambda s: s * 1.03), "quantiser_scale", "That at index 5 is 1.03"),
        ("QDQ", "v_zero_point", lambda z: z + 1, "zero_point", "The zero point is 1 above"),
        ("QOperator", "v_scale", lambda s: s * 2, "quantiser_scale", "64 of the 64 scales are wrong"),
        ("4 bits", "v_scales", one_index(lambda s: s * 1.5), "quantiser_scale", "1 of the 192 scales is wrong"),
    ],
)
def test_a_weight_with_a_wrong_scale_or_zero_point_is_named(ulpscope, scheme, tensor, edit, cause, text):
    port = port_of(ulpscope, DENSE, SCHEMES[scheme])
    change(port, tensor, edit)
    report = judged(ulpscope, port)
    assert [stage["name"] for stage in report["stages"] if stage["verdict"] == "differs"] == ["v"]
    assert (report.verdict, kinds(report.stage("v"))) == ("differs", [cause])
    assert text in report.stage("v")["causes"][0]["detail"]


@pytest.mark.parametrize(("operand", "edit"), [(1, lambda scale: scale * 1.002), (2, lambda zero: zero + 1)])
def test_a_dequantiser_that_disagrees_with_its_quantiser_differs(ulpscope, operand, edit):
    port = port_of(ulpscope, DENSE, static())
    reader = next(own for own in port.graph.node if own.name == "b_DequantizeLinear")
    change(port, reader.input[operand], edit, copy_as="wrong")
    reader.input[operand] = "wrong"
    report = judged(ulpscope, port)
    assert [stage["name"] for stage in report["stages"] if stage["verdict"] == "differs"] == ["b"]


def test_a_dropped_relu_that_no_quantiser_stands_for_differs(ulpscope):
    port = port_of(ulpscope, DENSE, static(extra_options={"ActivationSymmetric": True}))
    next(own for own in port.graph.node if own.op_type == "Relu").op_type = "Identity"
    assert judged(ulpscope, port).verdict == "differs"


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize(("gain", "verdict"), [(0.25, "differs"), (0.7, "undecided")])
def test_clipping_by_a_poor_calibration_is_named(ulpscope, form, gain, verdict):
    report = judged(ulpscope, port_of(ulpscope, DENSE, static(form, gain, **UNSIGNED)))
    assert report.verdict == verdict
    assert [kind for stage in report["stages"] for kind in kinds(stage)] == ["clipping"]


@pytest.mark.parametrize("subject", ["dense", "convolutions"])
def test_a_calibration_on_other_inputs_of_the_same_kind_passes(ulpscope, subject):
    source, x = NETWORKS[subject]
    others = [{"x": normal(seed, *x.shape)} for seed in range(50, 58)]
    reader = Calibration(x)
    reader.batches = iter(others)
    port = port_of(
        ulpscope, (source, x), lambda source, target, x: quantization.quantize_static(source, target, reader)
    )
    assert judged(ulpscope, port).verdict == "rounding"


def test_a_quantiser_that_is_too_coarse_withholds_the_pass(ulpscope):
    port = port_of(ulpscope, DENSE, static())
    change(port, "a_scale", lambda scale: scale * 64)
    report = judged(ulpscope, port)
    assert (report.verdict, kinds(report.stage("a"))) == ("undecided", ["coarse_quantiser"])


def test_a_defect_of_a_quantiser_outside_the_compared_stages_withholds_the_pass(ulpscope):
    port = port_of(ulpscope, DENSE, static())
    assert judged(ulpscope, port, "--only", "a").verdict == "rounding"
    change(port, "y_scale", lambda scale: scale * 64)
    report = judged(ulpscope, port, "--only", "a")
    assert (report.verdict, report.stage("a")["verdict"]) == ("undecided", "rounding")
    assert any("quantiser of" in note and "its rounding is" in note for note in report["notes"])


def test_a_stated_rule_sees_the_port_as_it_is(ulpscope):
    port = port_of(ulpscope, DENSE, dynamic())
    assert judged(ulpscope, port, "--atol", "1e-3").verdict == "differs"


def test_a_saved_map_pairs_the_weights_again(ulpscope):
    port = port_of(ulpscope, CONVOLUTIONS, static())
    first = judged(ulpscope, port, "--save-map", "pairs.txt")
    again = judged(ulpscope, port, "--map", "pairs.txt")
    assert (again.verdict, len(again["stages"]), again["guesses"]) == ("rounding", len(first["stages"]), [])


def test_a_model_that_is_quantised_too_is_followed_code_by_code(ulpscope):
    port = port_of(ulpscope, DENSE, static())
    assert judged(ulpscope, port, reference="port.onnx").verdict in ("rounding", "identical")
    change(port, "a_scale", lambda scale: scale * 1.1)
    assert judged(ulpscope, port, reference="port.onnx").verdict == "differs"


def test_a_model_whose_weights_alone_are_quantised_takes_a_port_that_quantises_activations(ulpscope):
    port = port_of(ulpscope, DENSE, four_bits(accuracy_level=4))
    port_of(ulpscope, DENSE, four_bits())
    assert judged(ulpscope, port, reference="port.onnx").verdict == "rounding"


@pytest.mark.parametrize("subject", ["dense", "convolutions"])
@pytest.mark.parametrize(
    "write", [dynamic(reduce_range=True), static(reduce_range=True), static("QOperator", reduce_range=True, **UNSIGNED)]
)
def test_a_dump_of_onnxruntime_passes_against_the_quantised_file(ulpscope, subject, write):
    port, inputs = port_of(ulpscope, NETWORKS[subject], write), {"x": NETWORKS[subject][1]}
    dump = in_onnxruntime(port, inputs)
    assert checked(ulpscope, port, inputs, dump).verdict in ("rounding", "identical")
    assert checked(ulpscope, port, inputs, {"y": dump["y"] * np.float32(1.1)}).verdict == "differs"
