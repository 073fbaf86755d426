"""`run --precision` against the same arithmetic spelled out in NumPy, ml_dtypes, PyTorch and mmasim."""

import ml_dtypes
import numpy as np
import pytest
from support.harness import optional_module

onnx = optional_module("onnx")
torch = optional_module("torch")
safetensors_torch = optional_module("safetensors.torch")
node = onnx.helper.make_node

E4M3, E2M1, BF16 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn, ml_dtypes.bfloat16


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def on_grid(values, dtype):
    return np.asarray(values).astype(dtype).astype(np.float64)


class Runner:
    """Runs nodes from the input x to the output y."""

    def __init__(self, ulpscope):
        self.ulpscope = ulpscope
        self.report = None

    def write(self, nodes, x, **weights):
        kind = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        ends = [[onnx.helper.make_tensor_value_info(name, kind, None)] for name in "xy"]
        constants = [onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()]
        graph = onnx.helper.make_graph(nodes, "test", *ends, constants)
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 23)])
        onnx.save(model, self.ulpscope.folder / "m.onnx")
        np.savez(self.ulpscope.folder / "x.npz", x=x)

    def command(self, precision):
        if "\n" in precision:
            (self.ulpscope.folder / "p.toml").write_text(f"version = 1\n{precision}")
            precision = "p.toml"
        return [
            "run",
            "m.onnx",
            "--inputs",
            "x.npz",
            "--precision",
            precision,
            "--stages",
            "all",
            "-o",
            "y.safetensors",
        ]

    def stages(self, precision, *options):
        self.report = self.ulpscope.json(*self.command(precision), *options)
        tensors = safetensors_torch.load_file(self.ulpscope.folder / "y.safetensors")
        return {name: tensor.double().numpy() for name, tensor in tensors.items()}

    def __call__(self, precision, nodes, x, **weights):
        self.write(nodes, x, **weights)
        return self.stages(precision)["y"]

    def matmul(self, precision, x, w):
        return self(precision, [node("MatMul", ["x", "w"], ["y"])], x, w=w)

    def formats(self):
        return {tensor["name"]: tensor["format"] for tensor in self.report["tensors"]}

    def events(self, *keys):
        return [tuple(event[key] for key in ("stage", "part", *keys)) for event in self.report["range_events"]]


@pytest.fixture
def run(ulpscope):
    return Runner(ulpscope)


@pytest.mark.parametrize(
    ("precision", "dtype"), [("f32", torch.float32), ("f16", torch.half), ("bf16", torch.bfloat16)]
)
def test_every_input_weight_and_result_is_rounded_as_in_pytorch(run, precision, dtype):
    x, w = normal(40, 50), normal(50)
    nodes = [node("Mul", ["x", "w"], ["p"]), node("Add", ["p", "x"], ["s"]), node("Div", ["s", "w"], ["y"])]
    tx, tw = torch.from_numpy(x).to(dtype), torch.from_numpy(w).to(dtype)
    np.testing.assert_array_equal(run(precision, nodes, x, w=w), ((tx * tw + tx) / tw).double())
    assert set(run.formats().values()) == {precision}


def running_sum(terms, dtype):
    total = np.zeros(terms.shape[1:])
    for term in terms:
        total = on_grid(total + term, dtype)
    return total


def pairwise_sum(terms, dtype):
    while len(terms) > 1:
        terms = on_grid(terms[0::2] + terms[1::2], dtype)
    return terms[0]


def warp_sum(terms, dtype):
    lanes = running_sum(terms.reshape(-1, 8, *terms.shape[1:]), dtype)
    for distance in (4, 2, 1):
        lanes = on_grid(lanes + lanes[np.arange(8) ^ distance], dtype)
    return lanes[0]


@pytest.mark.parametrize(
    ("order", "add_up"), [("sequential", running_sum), ("pairwise", pairwise_sum), ("lanes:8", warp_sum)]
)
def test_sums_follow_the_order_in_the_accumulator(run, order, add_up):
    x, w = on_grid(normal(5, 64), np.float16), on_grid(normal(64, 70), np.float16)
    precision = f"storage=f32,accumulate=f16,order={order}"
    y = run(precision, [node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)], np.float32(w), axes=[0])
    np.testing.assert_array_equal(y, add_up(w, np.float16))
    products = on_grid(x.T[:, :, None] * w[:, None, :], np.float16)
    y = run.matmul(f"{precision},fused=false", np.float32(x), np.float32(w))
    np.testing.assert_array_equal(y, add_up(products, np.float16))


@pytest.mark.parametrize(("operands", "dtype"), [("f16", np.float16), ("bf16", BF16), ("e4m3", E4M3)])
@pytest.mark.parametrize(("accumulate", "sums"), [("f32", np.float32), ("f16", np.float16)])
def test_operands_are_converted_and_products_fused(run, operands, dtype, accumulate, sums):
    x, w = normal(6, 45), normal(45, 9)
    products = on_grid(x, dtype).T[:, :, None] * on_grid(w, dtype)[:, None, :]
    y = run.matmul(f"storage=f32,operands={operands},accumulate={accumulate}", x, w)
    np.testing.assert_array_equal(y, running_sum(products, sums))


@pytest.mark.parametrize(("mode", "increment"), [("toward_zero", 0), ("nearest_away", 0x1000)])
def test_tf32_operands_round_as_asked(run, mode, increment):
    x = normal(4, 64)
    x[0] = (x[0].view(np.uint32) & 0xFFFFE000 | 0x1000).view(np.float32)
    expected = ((x.view(np.uint32) + increment) & 0xFFFFE000).view(np.float32)
    np.testing.assert_array_equal(
        run.matmul(f"tf32,operand_rounding={mode}", x, np.eye(64, dtype=np.float32)), expected
    )


def simulated(instruction, x, w, *scales):
    """x w from zero in mmasim. Scales are [rows, blocks] for x and [columns, blocks] for w."""
    a, b = torch.from_numpy(x).to(instruction.a_type), torch.from_numpy(w).to(instruction.b_type).T
    pairs = [(a, b), *([scales] if scales else [])]
    (a, b), *rest = [torch.broadcast_tensors(left[:, None], right[None]) for left, right in pairs]
    zeros = torch.zeros(a.shape[:2], dtype=instruction.c_type)
    return instruction.dpa(a, b, zeros, *(rest[0] if rest else [])).numpy()


@pytest.fixture
def nvidia():
    return optional_module("mmasim.nv_ptx.sim")


@pytest.mark.parametrize(
    ("settings", "architecture", "shape"),
    [
        ("operands=f16,unit=hopper", "Hopper", "m16n8k16.f32.f16.f16.f32"),
        ("operands=bf16,unit=ampere", "Ampere", "m16n8k16.f32.bf16.bf16.f32"),
        ("operands=f16,unit=volta,accumulate=f16", "Volta", "m8n8k4.f16.f16.f16.f16"),
        ("operands=e4m3,unit=ada", "Ada Lovelace", "m16n8k32.f32.e4m3.e4m3.f32"),
    ],
)
def test_a_unit_multiplies_and_the_bias_is_added_afterwards(run, nvidia, settings, architecture, shape):
    x, w, bias = normal(7, 96), normal(96, 11), normal(11)
    y = run(f"storage=f32,{settings}", [node("Gemm", ["x", "w", "bias"], ["y"], transB=1)], x, w=w.T, bias=bias)
    np.testing.assert_array_equal(y, simulated(nvidia.MMA(architecture, shape), x, w) + bias)


def test_a_convolution_is_a_product_over_channels_and_taps(run, nvidia):
    x, w = normal(1, 16, 6, 7), normal(5, 16, 3, 3)
    patches = torch.nn.functional.unfold(torch.from_numpy(x), 3, padding=1)[0].T.numpy()
    expected = simulated(nvidia.MMA("Hopper", "m16n8k16.f32.f16.f16.f32"), patches, w.reshape(5, -1).T)
    y = run("f16,unit=hopper", [node("Conv", ["x", "w"], ["y"], pads=[1] * 4)], x, w=w)
    np.testing.assert_array_equal(y, expected.astype(np.float16).T.reshape(1, 5, 6, 7))


def test_attention_converts_the_operands_of_both_its_products(run):
    x = normal(1, 2, 9, 16)
    q = on_grid(x, np.float16)
    scores = torch.from_numpy(q @ q.swapaxes(2, 3))
    expected = on_grid(scores.softmax(-1), np.float16) @ q
    y = run("f64,operands=f16", [node("Attention", ["x"] * 3, ["y"], scale=1.0)], x)
    # What is left is the f64 rounding of sums of nine terms.
    np.testing.assert_allclose(y, expected, rtol=0, atol=1e-14)


def scaled(values, dtype, top, axis):
    """Codes and their f32 scales, as the usual fp8 and int8 recipes make them."""
    scales = np.abs(values).max(axis, keepdims=True) / np.float32(top)
    quotients = np.clip(values / scales, -top, top)
    return on_grid(np.rint(quotients) if dtype == np.int8 else quotients, dtype), np.float64(scales)


@pytest.mark.parametrize(("operands", "dtype", "top"), [("e4m3", E4M3, 448), ("i8", np.int8, 127)])
@pytest.mark.parametrize(("scales", "x_axis", "w_axis"), [("tensor", None, None), ("row", -1, -2)])
def test_scales_for_a_tensor_or_a_row_are_applied_to_the_sums(run, operands, dtype, top, scales, x_axis, w_axis):
    x, w = normal(3, 4, 40) * 1e4, normal(3, 40, 5) * 1e-4
    (a, a_scales), (b, b_scales) = scaled(x, dtype, top, x_axis), scaled(w, dtype, top, w_axis)
    y = run.matmul(f"storage=f32,operands={operands},scales={scales},order=wide", x, w)
    np.testing.assert_array_equal(y, np.float32(on_grid(a @ b, np.float32) * (a_scales * b_scales)))


def test_f32_block_scales_restart_the_unit_for_each_block(run, nvidia):
    x, w = normal(4, 320), normal(320, 6)
    expected = np.zeros((4, 6), np.float32)
    for k in range(0, 320, 128):
        (a, a_scales), (b, b_scales) = scaled(x[:, k : k + 128], E4M3, 448, 1), scaled(w[k : k + 128], E4M3, 448, 0)
        sums = simulated(nvidia.WGMMA("Hopper", "m64n8k32.f32.e4m3.e4m3"), a, b)
        expected = np.float32(sums * (a_scales * b_scales) + expected)
    y = run.matmul("storage=f32,operands=e4m3,scales=block:128,unit=hopper-wgmma", x, w)
    np.testing.assert_array_equal(y, expected)


def microscaled(rows, dtype, top):
    """The conversion of the OCP Microscaling specification: elements, and a power of two for each 32."""
    blocks = rows.reshape(len(rows), -1, 32)
    scales = np.exp2(np.floor(np.log2(np.abs(blocks).max(-1, keepdims=True))) - np.floor(np.log2(top)))
    return on_grid(np.clip(blocks / scales, -top, top), dtype), scales


def test_mxfp8_scales_are_applied_by_the_unit(run, nvidia):
    x, w = normal(5, 32) * 300, normal(32, 6) / 300
    (a, a_scales), (b, b_scales) = microscaled(x, E4M3, 448), microscaled(w.T, E4M3, 448)
    instruction = nvidia.MMABlockScale("RTX Blackwell", "m16n8k32.kind::mxf8f6f4.block32.f32.e4m3.e4m3.f32.ue8m0")
    scales = [torch.from_numpy(values[..., 0]).float().to(torch.float8_e8m0fnu) for values in (a_scales, b_scales)]
    y = run.matmul("storage=f32,operands=mxfp8,unit=blackwell-rtx", x, w)
    np.testing.assert_array_equal(y, simulated(instruction, a[:, 0], b[:, 0].T, *scales))


def test_mxfp4_storage_survives_a_transpose(run):
    x = normal(64, 64) * np.exp2(np.arange(64, dtype=np.float32))
    codes, scales = microscaled(x, E2M1, 6)
    y = run("storage=mxfp4", [node("Transpose", ["x"], ["y"])], x)
    np.testing.assert_array_equal(y, (codes * scales).reshape(64, 64).T)


@pytest.mark.parametrize("unit", ["none", "blackwell-tcgen05"])
def test_nvfp4_has_two_levels_of_scales(run, unit):
    def through_nvfp4(rows):
        outer = np.float64(np.abs(rows).max() / np.float32(6 * 448))
        blocks = rows.reshape(len(rows), -1, 16)
        scales = on_grid(np.abs(blocks).max(-1, keepdims=True) / outer / 6, E4M3) * outer
        return (on_grid(np.clip(blocks / scales, -6, 6), E2M1) * scales).reshape(rows.shape)

    x, w = normal(5, 128) * 1e3, normal(128, 6) / 1e5
    a, b = through_nvfp4(x), through_nvfp4(w.T).T
    y = run.matmul(f"storage=f32,operands=nvfp4,unit={unit}", x, w)
    # Each of the eight blocks adds at most one f32 rounding of a running sum.
    assert np.all(np.abs(y - a @ b) <= 8 * 2.0**-23 * (np.abs(a) @ np.abs(b)))


def test_flushing_and_saturation(run):
    x = np.float32([3e-5, -2e-4, 1e-3, 300, -300, 1e5])
    square = [node("Mul", ["x", "x"], ["y"])]
    with np.errstate(over="ignore"):
        plain = np.float16(x) * np.float16(x)
    np.testing.assert_array_equal(run("f16", square, x), plain)
    np.testing.assert_array_equal(run("f16,flush_to_zero=true", square, x), np.where(plain < 2**-14, 0, plain))
    assert plain[2] > 0
    np.testing.assert_array_equal(run("f16,saturate=true", square, x), np.minimum(plain, 65504))
    assert run.events("overflow") == [("x", "values", 1), ("y", "values", 3)]


def test_settings_are_not_rounded(run):
    y = run("bf16", [node("Pow", ["x", "e"], ["y"])], np.float32([1000]), e=np.float32(1.7))
    assert y == on_grid(1000 ** np.float64(np.float32(1.7)), BF16)


def test_a_model_in_f16_keeps_its_types_under_running_sums(run):
    x = np.float16(normal(100, 3))
    y = run("accumulate=f16", [node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)], x, axes=[0])
    np.testing.assert_array_equal(y, running_sum(np.float64(x), np.float16))
    assert run.formats() == {"y": "f16"}


RMS_NORM = [
    node("Mul", ["x", "x"], ["norm.square"]),
    node("ReduceMean", ["norm.square", "axes"], ["norm.mean"]),
    node("Add", ["norm.mean", "epsilon"], ["norm.shifted"]),
    node("Sqrt", ["norm.shifted"], ["root"]),
    node("Div", ["x", "root"], ["y"]),
]


def test_the_report_leads_to_the_stages_that_must_stay_f32(run, ulpscope):
    x = np.float32(np.float16(normal(4, 32) * 200))
    run.write(RMS_NORM, x, axes=[1], epsilon=np.float32(1e-12))
    assert not run.stages("f16")["y"].any()
    too_large = int(np.sum(np.float64(x) ** 2 >= 65520))
    expected = [("norm.square", "values", too_large, 0), ("epsilon", "values", 0, 1)]
    assert run.events("overflow", "underflow") == expected
    text = ulpscope(*run.command("f16")).stdout
    assert f"norm.square (Mul): {too_large} of 128 values overflow f16; largest {np.max(x**2):.3g}\n" in text
    assert "epsilon: 1 of 1 values become zero in f16" in text

    y = run.stages('precision = "f16"\n[[override]]\nstage = "norm.*"\nprecision = "f32"')["y"]
    assert run.events() == []
    assert run.formats() == {"norm.square": "f32", "norm.mean": "f32", "norm.shifted": "f32", "root": "f16", "y": "f16"}
    root = np.float16(np.sqrt(np.float32(running_sum(on_grid(x.T**2, np.float32), np.float32) / 32)))
    np.testing.assert_array_equal(y, np.float16(x) / root[:, None])


def test_overrides_go_by_operator_and_module_and_a_useless_one_is_noted(run):
    nodes = [node("Exp", ["x"], ["a"]), node("Tanh", ["a"], ["b"], name="/block/act/Tanh"), node("Sin", ["b"], ["y"])]
    overrides = {'operator = "Exp"': "f32", 'stage = "block"': "bf16", 'operator = "Sofmax"': "f64"}
    text = "".join(f'\n[[override]]\n{target}\nstorage = "{name}"' for target, name in overrides.items())
    run(f'precision = "f16"{text}', nodes, normal(3))
    assert run.formats() == {"a": "f32", "b": "bf16", "y": "f16"}
    assert run.report["notes"] == ["the override for operator Sofmax matches nothing in this model"]


def test_operands_and_sums_that_leave_their_range_are_reported(run):
    ones = np.ones((4, 2), np.float32)
    run.matmul("storage=f32,operands=e4m3", np.float32([[500, 1, 1e-4, 0]]), ones)
    assert run.events("format", "overflow", "underflow")[0] == ("y", "operands", "e4m3", 1, 1)
    # The sum comes back into range, but its running value does not.
    x = np.float32([[6e4, 6e4, -6e4, -6e4], [1, 2, 3, 4]])
    run.matmul("storage=f32,accumulate=f16", x, ones)
    assert run.events("count", "overflow") == [("y", "sums", 4, 2)]
    run("storage=f32,accumulate=f16", [node("ReduceSum", ["x", "axes"], ["y"])], x, axes=[1])
    assert run.events("count", "overflow") == [("y", "sums", 2, 1)]
    run.matmul("storage=f32,accumulate=f16", ones.T * 1e-5, ones * 1e-5)
    assert run.events("underflow") == [("y", "sums", 4)]


@pytest.mark.parametrize(("scales", "lost"), [("tensor", 5), ("row", 3), ("block:2", 1)])
def test_operands_that_a_shared_scale_takes_to_zero_are_reported(run, scales, lost):
    x = np.float32([[1e4, 1e-3, 1e-3, 1e-3], [1e-3, 1e-3, 0, 0]])
    run.matmul(f"storage=f32,operands=e4m3,scales={scales}", x, np.ones((4, 2), np.float32))
    assert run.events("count", "overflow", "underflow") == [("y", "operands", 16, 0, lost)]


def test_a_tensor_that_is_all_subnormal_is_reported_and_infinities_that_came_in_are_not(run):
    run("f16", [node("Neg", ["x"], ["y"])], np.float32([1e-5, 2e-5, np.inf, np.nan, 0]))
    assert run.events("overflow", "underflow", "subnormal") == [("x", "values", 0, 0, 2)]
    assert "x: 2 of 5 values become subnormal in f16;" in run.ulpscope(*run.command("f16")).stdout
    run("f16", [node("Neg", ["x"], ["y"])], np.float32([1e-5, 1, np.inf]))
    assert run.events() == []


@pytest.mark.parametrize("precision", ["f16,unit=hopper", "bf16,accumulate=f16,order=pairwise", "operands=mxfp8"])
def test_threads_change_nothing(run, precision):
    nodes = [node("MatMul", ["x", "w"], ["s"]), node("Softmax", ["s"], ["y"])]
    run.write(nodes, normal(3, 150, 64), w=normal(3, 64, 130))
    one, report = run.stages(precision, "--threads", 1), run.report
    np.testing.assert_equal(run.stages(precision, "--threads", 3), one)
    assert run.report == report


def test_a_unit_without_the_declared_format_is_refused_at_the_node(run, ulpscope):
    run.write([node("MatMul", ["x", "x"], ["y"])], normal(2, 2))
    message = ulpscope.error(*run.command("unit=volta"))
    assert "MatMul" in message
    assert "volta does not multiply f32. It has f16." in message
