"""Correct ports that a simple noise model would call faulty. Each comes with a fault that must still be seen."""

import numpy as np
import pytest
from support.checking import check, normal, rounder
from support.harness import optional_module
from support.onnx_models import node

torch = optional_module("torch")
onnxruntime = optional_module("onnxruntime")

NARROW = ("f16", "bf16")
PRECISIONS = ("f32", *NARROW)
PRODUCT = [node("MatMul", ["x", "w"], ["y"])]


@pytest.mark.parametrize("precision", NARROW)
def test_errors_that_are_equal_over_a_flat_image_do_not_average_out(ulpscope, precision):
    r = rounder(precision)
    x = np.full((1, 1, 40, 40), 0.7321, np.float32)
    x[..., 20:] = 0.2117
    w = np.float32([[[[0.11, 0.27, 0.11], [0.27, -1.33, 0.27], [0.11, 0.27, 0.11]]]])
    edges = r(torch.conv2d(torch.tensor(r(x)), torch.tensor(r(w))))
    nodes = [node("Conv", ["x", "w"], ["edges"]), node("GlobalAveragePool", ["edges"], ["y"])]
    y = r(edges.mean((2, 3), keepdims=True))
    assert check(ulpscope, nodes, {"x": x}, {"w": w}, {"y": y}, precision).verdict != "differs"
    assert check(ulpscope, nodes, {"x": x}, {"w": w}, {"y": 1.5 * y}, precision).verdict == "differs"


def test_weights_that_the_format_holds_bring_no_noise(ulpscope):
    r = rounder("bf16")
    x, w = r(normal(1, 64, 256)), r(normal(2, 256, 64))
    assert check(ulpscope, PRODUCT, {"x": x}, {"w": w}, {"y": r(x @ w)}, "bf16").verdict == "rounding"
    assert check(ulpscope, PRODUCT, {"x": x}, {"w": w}, {"y": r(x @ w * 1.005)}, "bf16").verdict == "differs"


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("op", ["Gemm", "Conv"])
def test_a_wide_weight_brings_the_noise_of_its_narrow_parts(ulpscope, op, precision):
    """The copies of a wide product share their work, and those of a narrow one do not."""
    r = rounder(precision)
    tail = (1, 1) if op == "Conv" else ()
    x, w, b = normal(1, 24, 512, *tail), normal(2, 1024, 512, *tail), normal(3, 1024, scale=20)
    x[:, 7] *= 300
    x[12:] = x[12]
    w[::8] *= 1e-7
    y = r(r(x).reshape(24, -1) @ r(w).reshape(1024, -1).T + r(b)).reshape(24, -1, *tail)
    attributes = {"transB": 1} if op == "Gemm" else {}

    def noise(nodes, weights):
        report = check(ulpscope, nodes, {"x": x}, weights, {"y": y}, precision)
        assert report.verdict == "rounding"
        return [report.stage("y")["noise"][key] for key in ("expected_error", "rms_z")]

    parts = range(32)
    narrow = [node(op, ["x", f"w{i}", f"b{i}"], [f"y{i}"], **attributes) for i in parts]
    narrow.append(node("Concat", [f"y{i}" for i in parts], ["y"], axis=1))
    split = {f"{name}{i}": np.split(values, 32)[i] for name, values in {"w": w, "b": b}.items() for i in parts}
    wide = noise([node(op, ["x", "w", "b"], ["y"], **attributes)], {"w": w, "b": b})
    assert wide == pytest.approx(noise(narrow, split), rel=0.1)


@pytest.mark.parametrize("terms", ["equal", "random"])
def test_a_long_sequential_sum_passes(ulpscope, terms):
    x = np.full((8, 8192), 0.1, np.float32) * normal(1, 8, 1) if terms == "equal" else normal(1, 8, 8192)
    w = np.abs(normal(2, 1, 16)).repeat(8192, 0)
    sums = np.cumsum(x[:, :, None] * w, axis=1, dtype=np.float32)
    assert check(ulpscope, PRODUCT, {"x": x}, {"w": w}, {"y": sums[:, -1]}, "f32").verdict == "rounding"
    assert check(ulpscope, PRODUCT, {"x": x}, {"w": w}, {"y": sums[:, -65]}, "f32").causes == ["sum_tail_dropped"]


@pytest.mark.parametrize(
    ("unit", "operands"), [("volta", "f16"), ("hopper", "bf16"), ("ampere", "tf32"), ("ada", "e4m3"), ("cdna3", "f16")]
)
def test_a_matrix_unit_passes_under_its_name(ulpscope, unit, operands):
    inputs, weights = {"x": np.abs(normal(1, 32, 2048))}, {"w": np.abs(normal(2, 2048, 32))}
    precision = f"storage=f32,operands={operands},unit={unit}"
    check(ulpscope, PRODUCT, inputs, weights, {"y": inputs["x"] @ weights["w"]}, "f32")
    ulpscope("run", "model.onnx", "--inputs", "inputs.npz", "--precision", precision, "-o", "y.npy")
    y = np.load(ulpscope.folder / "y.npy")
    assert check(ulpscope, PRODUCT, inputs, weights, {"y": y}, precision).verdict == "rounding"
    # Ada's fp8 path itself loses about 4% of such a sum, so there a gain of 5% can only be kept from passing.
    gained = check(ulpscope, PRODUCT, inputs, weights, {"y": y * 1.05}, precision)
    assert gained.verdict == ("undecided" if unit == "ada" else "differs")


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_softmax_that_stores_each_step_passes(ulpscope, precision):
    r = rounder(precision)
    x = r(normal(1, 32, 100, scale=3))

    def softmax(scores):
        powers = r(np.exp(r(scores - scores.max(1, keepdims=True))))
        return {"y": r(powers / r(powers.sum(1, keepdims=True)))}

    nodes = [node("Softmax", ["x"], ["y"])]
    assert check(ulpscope, nodes, {"x": x}, {}, softmax(x), precision).verdict == "rounding"
    assert check(ulpscope, nodes, {"x": x}, {}, softmax(x * 1.05), precision).verdict == "differs"


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_gelu_that_stores_each_step_passes(ulpscope, precision):
    r = rounder(precision)
    x = r(normal(1, 64, 256, scale=2))
    nodes = [node("Gelu", ["x"], ["y"])]
    y = r(r(x / 2) * r(1 + r(torch.erf(torch.tensor(r(x / np.sqrt(2)))))))
    assert check(ulpscope, nodes, {"x": x}, {}, {"y": y}, precision).verdict == "rounding"
    quick = r(x / (1 + np.exp(-1.702 * x)))
    assert check(ulpscope, nodes, {"x": x}, {}, {"y": quick}, precision).causes == ["gelu_sigmoid"]


@pytest.mark.parametrize("op", ["Sigmoid", "Tanh", "Erf", "Exp", "Softplus", "Sin", "Mish", "Elu", "LogSoftmax"])
def test_the_approximations_of_onnxruntime_pass(ulpscope, op):
    inputs, nodes = {"x": normal(1, 64, 256, scale=4)}, [node(op, ["x"], ["y"])]
    check(ulpscope, nodes, inputs, {}, {"y": inputs["x"]}, "f32")
    (y,) = onnxruntime.InferenceSession(ulpscope.folder / "model.onnx").run(None, inputs)
    assert check(ulpscope, nodes, inputs, {}, {"y": y}, "f32").verdict == "rounding"
    assert check(ulpscope, nodes, inputs, {}, {"y": y * 1.0001}, "f32").verdict == "differs"


@pytest.mark.parametrize(("precision", "mean"), [("f32", 0), ("f32", 100), ("f16", 10), ("bf16", 3)])
def test_a_one_pass_variance_passes(ulpscope, precision, mean):
    r = rounder(precision)
    x, gain = r(normal(1, 48, 256) + mean), r(1 + normal(2, 256, scale=0.2))
    centre = x.mean(1, keepdims=True)
    variance = (x * x).mean(1, keepdims=True) - centre * centre
    nodes = [node("LayerNormalization", ["x", "gain"], ["y"])]

    def verdict(epsilon):
        y = r(r(r(x - r(centre)) / r(np.sqrt(variance + np.float32(epsilon)))) * gain)
        return check(ulpscope, nodes, {"x": x}, {"gain": gain}, {"y": y}, precision).verdict

    assert (verdict(1e-5), verdict(0.1)) == ("rounding", "differs")


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_sample_points_in_f32_pass_in_channels_of_any_size(ulpscope, mode):
    x = normal(1, 1, 64, 137, 137) * np.logspace(-3, 2, 64, dtype=np.float32)[:, None, None] ** 3
    nodes = [node("Resize", ["x", "", "", "sizes"], ["y"], mode=mode.removeprefix("bi"))]
    y = torch.nn.functional.interpolate(torch.tensor(x), (23, 23), mode=mode).numpy()
    sizes = {"sizes": np.array(y.shape)}
    assert check(ulpscope, nodes, {"x": x}, sizes, {"y": y}, "f32").verdict == "rounding"
    y[0, 0] *= 1.01
    assert check(ulpscope, nodes, {"x": x}, sizes, {"y": y}, "f32").verdict == "differs"


def test_a_folded_batch_norm_passes_where_its_offset_cancels(ulpscope):
    x, gain, mean = normal(1, 2, 256, 4, scale=1e-3), 1 + normal(2, 256, scale=0.1), normal(3, 256)
    variance = np.abs(normal(4, 256)) + 0.1
    scale = gain * (1 / np.sqrt(variance + np.float32(1e-5)))
    bias = mean * scale + normal(5, 256, scale=1e-3)
    weights = {"gain": gain, "bias": bias, "mean": mean, "variance": variance}
    nodes = [node("BatchNormalization", ["x", *weights], ["y"])]
    y = x * scale[:, None] + (bias - mean * scale)[:, None]
    assert check(ulpscope, nodes, {"x": x}, weights, {"y": y}, "f32").verdict == "rounding"
    assert check(ulpscope, nodes, {"x": x}, weights, {"y": y * 1.01}, "f32").verdict == "differs"


def folded_batch_norm(ulpscope, precision, shape, variance, epsilon=1e-5, seed=1):
    """Checks a port that stores each step of the folding."""
    r, channels = rounder(precision), shape[1]
    variance = r(variance * np.random.default_rng(seed).uniform(1, 1.6, channels))
    gain, bias = r(1 + normal(seed + 1, channels, scale=0.2)), r(normal(seed + 2, channels, scale=0.2))
    mean = r(normal(seed + 3, channels, scale=0.3) * np.sqrt(variance))
    x = r(normal(seed + 4, *shape) * np.sqrt(variance)[:, None] + mean[:, None])
    scale = r(gain * r(1 / np.sqrt(r(variance + np.float32(epsilon)))))
    y = r(x * scale[:, None] + r(bias - mean * scale)[:, None])
    weights = {"gain": gain, "bias": bias, "mean": mean, "variance": variance}
    nodes = [node("BatchNormalization", ["x", *weights], ["y"])]
    return check(ulpscope, nodes, {"x": x}, weights, {"y": y}, precision)


@pytest.mark.parametrize(
    ("precision", "swallows", "keeps", "larger"), [("f32", 260, 20, 1e-3), ("f16", 0.035, 0.01, 1e-4)]
)
def test_a_batch_norms_variance_may_swallow_epsilon(ulpscope, precision, swallows, keeps, larger):
    shape = (1, 16384, 8)
    assert folded_batch_norm(ulpscope, precision, shape, swallows).verdict == "rounding"
    assert folded_batch_norm(ulpscope, precision, shape, swallows, epsilon=larger).causes == ["epsilon"]
    assert folded_batch_norm(ulpscope, precision, shape, keeps, epsilon=0).causes == ["epsilon"]


@pytest.mark.parametrize("precision", NARROW)
def test_the_rounding_of_a_channels_scale_does_not_average_out(ulpscope, precision):
    shape = (16, 3, 2048)
    verdicts = {folded_batch_norm(ulpscope, precision, shape, 1, seed=seed).verdict for seed in range(0, 100, 5)}
    assert verdicts == {"rounding"}
    assert folded_batch_norm(ulpscope, precision, shape, 1, epsilon=0.2).verdict == "differs"


@pytest.mark.parametrize("operator", ["LayerNormalization", "RMSNormalization"])
def test_a_stored_variance_may_swallow_epsilon(ulpscope, operator):
    r = rounder("f16")
    gain = r(1 + normal(2, 64, scale=0.2))

    def checked(variance, epsilon):
        x = r(normal(1, 8192, 64, scale=np.sqrt(variance)))
        centred = x - x.mean(1, keepdims=True) if operator == "LayerNormalization" else x
        y = r(centred / np.sqrt(r(r((centred**2).mean(1, keepdims=True)) + np.float32(epsilon))) * gain)
        nodes = [node(operator, ["x", "gain"], ["y"])]
        return check(ulpscope, nodes, {"x": x}, {"gain": gain}, {"y": y}, "f16", opset=23)

    assert checked(0.05, 1e-5).verdict == "rounding"
    assert checked(0.05, 1e-4).causes == ["epsilon"]
    assert checked(0.01, 0).causes == ["epsilon"]


@pytest.mark.parametrize("precision", NARROW)
def test_a_port_may_cross_the_kink_of_a_relu(ulpscope, precision):
    r = rounder(precision)
    x, w = normal(1, 256, 128), normal(2, 128, 512)
    nodes = [node("MatMul", ["x", "w"], ["h"]), node("Relu", ["h"], ["y"])]
    h = r(r(x) @ r(w))
    assert ((h > 0) != (x @ w > 0)).any()
    assert check(ulpscope, nodes, {"x": x}, {"w": w}, {"y": np.maximum(h, 0)}, precision).verdict == "rounding"


def test_a_port_may_cross_a_kink_whose_value_is_the_only_term_of_a_sum(ulpscope):
    r = rounder("bf16")
    x, w, v = normal(1, 4096, 128), normal(2, 128, 2), normal(3, 2, 16)
    nodes = [node("MatMul", ["x", "w"], ["h"]), node("Relu", ["h"], ["a"]), node("MatMul", ["a", "v"], ["y"])]
    h = r(r(x) @ r(w))
    assert ((h > 0).any(1) & (x @ w < 0).all(1)).any()
    y = r(np.maximum(h, 0) @ r(v))
    assert check(ulpscope, nodes, {"x": x}, {"w": w, "v": v}, {"y": y}, "bf16").verdict == "rounding"


def test_the_expected_error_of_many_relus_stays_near_the_real_one(ulpscope):
    """The weights have a positive mean, so they would add up any noise that has one sign."""
    r = rounder("bf16")
    x = normal(0, 64, 128)
    nodes, weights, exact, y = [], {}, x.astype(np.float64), r(x)
    for i in range(16):
        w = normal(i + 1, 128, 128, scale=0.1) + np.float32(0.02)
        weights |= {f"w{i}": w, f"b{i}": -np.quantile(exact @ w, 0.5, axis=0).astype(np.float32)}
        exact, y = np.maximum(exact @ w + weights[f"b{i}"], 0), np.maximum(r(y @ r(w) + r(weights[f"b{i}"])), 0)
        nodes += [
            node("Gemm", [f"a{i - 1}" if i else "x", f"w{i}", f"b{i}"], [f"h{i}"]),
            node("Relu", [f"h{i}"], [f"a{i}" if i < 15 else "y"]),
        ]
    stage = check(ulpscope, nodes, {"x": x}, weights, {"y": y}, "bf16")["stages"][0]
    assert stage["relative_rms"] < stage["noise"]["expected_error"] < 3 * stage["relative_rms"]


@pytest.mark.parametrize("precision", NARROW)
@pytest.mark.parametrize("factor", ["alpha", "beta"])
@pytest.mark.parametrize("value", [0.2, 0.6931, 1.0039, -1.1])
def test_a_product_may_take_its_factors_in_16_bits(ulpscope, precision, factor, value):
    r = rounder(precision)
    x, w, c = r(normal(1, 200, 8)), r(normal(2, 8, 50)), r(normal(3, 200, 50, scale=0.01 if factor == "alpha" else 100))
    nodes = [node("Gemm", ["x", "w", "c"], ["y"], **{factor: value})]

    def verdict(own):
        y = r(own * (x @ w) + c if factor == "alpha" else x @ w + own * c)
        return check(ulpscope, nodes, {"x": x, "c": c}, {"w": w}, {"y": y}, precision).verdict

    assert verdict(np.float32(value)) == verdict(r(np.float32(value))) == "rounding"
    assert verdict(np.float32(1.05 * value)) == "differs"


@pytest.mark.parametrize("seed", range(12))
def test_attention_with_huge_scores_is_undecided_unless_it_is_plainly_wrong(ulpscope, seed):
    """The scores are near 800, where the step of bf16 is 4, so a few probabilities err by a factor of 50."""
    r = rounder("bf16")
    q, k = r(normal(3 * seed, 24, 20, 32, scale=0.5) + 5), r(normal(3 * seed + 1, 24, 20, 32, scale=0.5) + 5)
    inputs = {"q": q, "k": k.transpose(0, 2, 1).copy(), "v": r(normal(3 * seed + 2, 24, 20, 32))}
    nodes = [node("MatMul", ["q", "k"], ["s"]), node("Softmax", ["s"], ["p"]), node("MatMul", ["p", "v"], ["y"])]
    y = r(r(torch.tensor(r(q @ inputs["k"])).softmax(-1)) @ inputs["v"])
    assert check(ulpscope, nodes, inputs, {}, {"y": y}, "bf16").verdict == "undecided"
    assert check(ulpscope, nodes, inputs, {}, {"y": y[:, ::-1]}, "bf16", "--no-causes").verdict == "differs"


def test_a_near_tie_may_go_either_way_but_a_clear_choice_may_not(ulpscope):
    r = rounder("bf16")
    x, w = normal(1, 2000, 64), normal(2, 64, 8)
    nodes = [node("MatMul", ["x", "w"], ["scores"]), node("ArgMax", ["scores"], ["y"], axis=1, keepdims=0)]
    y = r(r(x) @ r(w)).argmax(1)
    assert (y != (x @ w).argmax(1)).any()
    report = check(ulpscope, nodes, {"x": x}, {"w": w}, {"y": y}, "bf16")
    assert report.verdict == "rounding"
    assert report.stage("y")["noise"]["open_ties"] > 0
    y[0] = (x @ w)[0].argmin()
    assert check(ulpscope, nodes, {"x": x}, {"w": w}, {"y": y}, "bf16").verdict == "differs"


def top_k(*after, axis=-1):
    """Its indices are "y", or "indices" if nodes come after."""
    return [node("TopK", ["x", "k"], ["values", "indices" if after else "y"], axis=axis), *after]


def later_first(x, axis=-1):
    """The order from largest to smallest, with ties the other way round than ONNX has them."""
    return np.flip(np.argsort(x, axis, kind="stable"), axis)


@pytest.mark.parametrize(("length", "k"), [(256, 8), (256, 256), (4096, 4096)])
def test_exact_ties_may_be_ranked_in_any_order(ulpscope, length, k):
    x = rounder("bf16")(normal(1, 16, length))
    for y in (torch.tensor(x).bfloat16().topk(k).indices.numpy(), later_first(x)[:, :k]):
        assert (y != np.argsort(-x, kind="stable")[:, :k]).any()
        assert check(ulpscope, top_k(), {"x": x}, {"k": np.array([k])}, {"y": y}, "bf16").verdict == "rounding"


@pytest.mark.parametrize(
    ("row", "verdict"),
    [([1, 3, 2], "rounding"), ([3, 1, 0], "rounding"), ([1, 1, 2], "differs"), ([1, 2, 3], "differs")]
    + [([1, 3, wrong], "differs") for wrong in (4, 5, -3)],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_a_tie_excuses_no_repeated_lower_or_impossible_index(ulpscope, row, verdict, dtype):
    """Each score is a bf16 number, and 129 is the next after 128."""
    x = np.array([[128, 129, 128, 129, 127]], dtype)
    assert check(ulpscope, top_k(), {"x": x}, {"k": np.array([3])}, {"y": np.array([row])}, "bf16").verdict == verdict


def test_a_wrong_index_among_ties_is_the_one_that_is_shown(ulpscope):
    x = rounder("bf16")(normal(1, 64, 256))
    order = later_first(x)
    y = order[:, :8].copy()
    y[3, 7] = order[3, 20]
    stage = check(ulpscope, top_k(), {"x": x}, {"k": np.array([8])}, {"y": y}, "bf16").stage("y")
    assert stage["verdict"] == "differs"
    assert "1 of the values, the first at [3, 7]" in stage["notes"][0]


def test_ties_are_followed_through_cuts_and_casts_along_any_axis(ulpscope):
    x = np.round(normal(1, 3, 200, 5))
    after = [
        node("Slice", ["indices", "start", "end", "axis"], ["cut"]),
        node("Transpose", ["cut"], ["turned"], perm=[2, 0, 1]),
        node("Cast", ["turned"], ["y"], to=6),
    ]
    weights = {name: np.array([value]) for name, value in {"k": 200, "start": 2, "end": 40, "axis": 1}.items()}

    def verdict(first):
        y = later_first(x, 1)[:, first : first + 38].transpose(2, 0, 1).astype(np.int32)
        return check(ulpscope, top_k(*after, axis=1), {"x": x}, weights, {"y": y}, "f32").verdict

    assert (verdict(2), verdict(3)) == ("rounding", "differs")


@pytest.mark.parametrize(("operator", "sign"), [("ArgMax", 1), ("ArgMin", -1)])
@pytest.mark.parametrize("is_computed", [False, True])
def test_any_of_many_equal_extremes_is_right(ulpscope, operator, sign, is_computed):
    x = np.clip(normal(1, 40, 300), -1, 1)
    x[15:] = normal(2, 25, 300, scale=0.2)
    nodes = [node("Mul" if is_computed else "Max", ["x", "x"], ["scores"])]
    nodes += [node("Neg" if sign < 0 else "Identity", ["scores"], ["signed"])]
    nodes += [node(operator, ["signed"], ["y"], axis=1, keepdims=0)]
    order = later_first(x * x if is_computed else x)
    assert check(ulpscope, nodes, {"x": x}, {}, {"y": order[:, 0]}, "f32").verdict == "rounding"
    order[0, 0] = order[0, 200]
    assert check(ulpscope, nodes, {"x": x}, {}, {"y": order[:, 0]}, "f32").verdict == "differs"


def test_what_is_gathered_by_a_tied_index_may_go_either_way(ulpscope):
    x, table = rounder("bf16")(normal(1, 64, 256)), normal(2, 256)
    nodes, weights = top_k(node("Gather", ["table", "indices"], ["y"])), {"k": np.array([8]), "table": table}
    indices = later_first(x)[:, :8]

    def verdict(**dump):
        return check(ulpscope, nodes, {"x": x}, weights, dump, "f32").verdict

    assert verdict(y=table[indices]) != "differs"
    assert verdict(indices=indices, y=table[indices]) == "rounding"
    assert verdict(indices=indices, y=table[np.argsort(-x, kind="stable")[:, :8]]) == "differs"
    assert verdict(y=table[indices - 1]) == "differs"


def test_the_first_place_of_a_token_is_no_tie(ulpscope):
    tokens, nodes = np.array([[5, 9, 9, 9], [1, 2, 9, 3], [9, 1, 2, 3]]), [node("ArgMax", ["x"], ["y"], axis=1)]
    assert check(ulpscope, nodes, {"x": tokens}, {}, {"y": np.array([[3], [2], [0]])}, "f32").verdict == "differs"


def test_scores_that_are_all_equal_test_nothing(ulpscope):
    x, nodes = np.ones((4, 8), np.float32), [node("ArgMax", ["x"], ["y"], axis=1)]
    assert check(ulpscope, nodes, {"x": x}, {}, {"y": np.full((4, 1), 5)}, "f32").verdict == "undecided"


@pytest.mark.parametrize("hidden", [-1e4, -65504, -np.inf])
def test_any_very_negative_score_is_a_mask(ulpscope, hidden):
    r = rounder("f16")
    x, visible = r(normal(1, 24, 24)), np.tri(24, dtype=bool)
    nodes = [node("Where", ["visible", "x", "lowest"], ["scores"]), node("Softmax", ["scores"], ["y"])]
    weights = {"visible": visible, "lowest": np.finfo(np.float32).min}

    def verdict(mask):
        scores = r(np.where(mask, x, hidden))
        dump = {"scores": scores, "y": r(torch.tensor(scores).softmax(1))}
        return check(ulpscope, nodes, {"x": x}, weights, dump, "f16").verdict

    assert (verdict(visible), verdict(np.tri(24, k=1, dtype=bool))) == ("rounding", "differs")


def test_a_dump_may_be_a_rounded_copy_of_what_the_port_went_on_with(ulpscope):
    x, w = normal(1, 32, 64), normal(2, 64, 64)
    nodes = [node("MatMul", ["x", "w"], ["h"]), node("Sub", ["h", "offset"], ["y"])]
    offset = (x @ w + normal(3, 32, 64, scale=0.5)).astype(np.float16).astype(np.float32)
    dump = {"h": (x @ w).astype(np.float16), "y": (x @ w - offset).astype(np.float16)}
    assert check(ulpscope, nodes, {"x": x}, {"w": w, "offset": offset}, dump, "f16").verdict == "rounding"


@pytest.mark.parametrize("size", [1, 3])
def test_stages_of_a_few_values_raise_no_alarm(ulpscope, size):
    r = rounder("f16")
    x, w = normal(1, 1, 64), normal(2, 300, 64, size)
    nodes = [node("MatMul", ["x", f"w{i}"], [f"h{i}"]) for i in range(300)] + [node("Identity", ["x"], ["y"])]
    dump = {f"h{i}": r(r(x) @ r(w[i])) for i in range(300)} | {"y": r(x)}
    report = check(ulpscope, nodes, {"x": x}, {f"w{i}": w[i] for i in range(300)}, dump, "f16")
    assert len(report["stages"]) == 301
    assert report["first_difference"] is None


def test_one_bad_row_among_many_is_found(ulpscope):
    r = rounder("f16")
    x, w = normal(1, 512, 128), normal(2, 128, 128)
    y = r(r(x) @ r(w))
    y[300] += 5 * (y - x @ w).std() * np.sign(normal(3, 128))
    report = check(ulpscope, PRODUCT, {"x": x}, {"w": w}, {"y": r(y)}, "f16")
    assert report.verdict == "differs"
    assert any("Row 300" in note for note in report.stage("y")["notes"])


@pytest.mark.parametrize("form", ["computed", "folded", "sliced", "operator"])
@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_a_port_may_build_its_own_rotary_table(ulpscope, precision, form):
    r = rounder(precision)
    length, width = 8192, 32
    x, steps = r(normal(1, 1, 1, length, width)), np.arange(0, width, 2, dtype=np.float32) / width
    positions, frequencies = np.arange(length, dtype=np.float32)[:, None], 1 / 10000**steps
    angles = np.tile(positions * frequencies, 2)
    weights = {"cos": np.cos(angles), "sin": np.sin(angles)}
    nodes = [
        node("Split", ["x"], ["low", "high"], axis=-1, num_outputs=2),
        node("Neg", ["high"], ["minus"]),
        node("Concat", ["minus", "low"], ["turned"], axis=-1),
        node("Mul", ["x", "cos"], ["along"]),
        node("Mul", ["turned", "sin"], ["across"]),
        node("Add", ["along", "across"], ["y"]),
    ]
    if form == "computed":
        weights = {"positions": positions, "frequencies": np.tile(frequencies, 2)}
        waves = [node(op, ["angles"], [op.lower()]) for op in ("Cos", "Sin")]
        nodes = [node("Mul", ["positions", "frequencies"], ["angles"]), *waves, *nodes]
    elif form == "sliced":
        nodes = [node("Gather", [f"all_{name}", "rows"], [name]) for name in weights] + nodes
        weights = {f"all_{name}": table for name, table in weights.items()} | {"rows": np.arange(length)}
    elif form == "operator":
        nodes = [node("RotaryEmbedding", ["x", "cos", "sin", "rows"], ["y"])]
        weights = {name: table[:, : width // 2] for name, table in weights.items()} | {"rows": np.arange(length)[None]}

    def checked(base=10000, stored=lambda angles: angles):
        own = np.tile(stored(positions * np.exp(-steps * np.log(np.float32(base)))), 2)
        y = r(x * r(np.cos(own)) + np.concatenate([-x[..., width // 2 :], x[..., : width // 2]], -1) * r(np.sin(own)))
        return check(ulpscope, nodes, {"x": x}, weights, {"y": y}, precision, opset=23)

    assert checked().verdict == "rounding"
    assert checked(base=10001).verdict == "differs"
    assert checked(stored=rounder("f16")).causes == ["narrow_angles"]


def test_an_empty_stage_passes_only_beside_others(ulpscope):
    inputs = {"cache": normal(1, 0, 8), "x": normal(2, 3, 8)}
    nodes = [node("Neg", ["cache"], ["old"]), node("Concat", ["old", "x"], ["y"], axis=0)]
    dump = {"old": inputs["cache"], "y": inputs["x"]}
    assert check(ulpscope, nodes, inputs, {}, dump, "f32").verdict == "identical"
    assert check(ulpscope, nodes, inputs, {}, {"old": dump["old"]}, "f32", "--allow-missing").verdict == "undecided"


def test_tf32_is_named_where_a_rounded_operand_fits_just_as_well(ulpscope):
    """A model that was trained in f16 has weights that tf32 holds, so only the other factor is rounded."""
    half = rounder("f16")
    x, w, v = normal(1, 64, 64), half(normal(2, 64, 64)), half(normal(3, 64, 64))
    nodes = [node("MatMul", ["x", "w"], ["h"]), node("Tanh", ["h"], ["a"]), node("MatMul", ["a", "v"], ["y"])]
    y = half(np.tanh(x @ w)) @ v
    assert check(ulpscope, nodes, {"x": x}, {"w": w, "v": v}, {"y": y}, "f32").causes == ["tf32_operands"]


@pytest.mark.parametrize(
    ("precision", "dtype"), [("f32", torch.float32), ("f16", torch.half), ("bf16", torch.bfloat16)]
)
def test_a_computed_exponent_is_rounded(ulpscope, precision, dtype):
    """An error in the exponent is magnified by the logarithm of the power, which is up to 9 here."""
    base, x = 0.02 + np.abs(normal(0, 20, 30)) / 100, 2 + normal(1, 20, 30) / 10
    nodes = [node("Mul", ["x", "factor"], ["exponent"]), node("Pow", ["base", "exponent"], ["y"])]

    def verdict(factor):
        y = torch.from_numpy(base).to(dtype) ** (torch.from_numpy(x).to(dtype) * factor)
        weights = {"factor": np.float32(-1.0625)}
        return check(ulpscope, nodes, {"base": base, "x": x}, weights, {"y": y.float().numpy()}, precision).verdict

    assert verdict(-1.0625) == "rounding"
    assert verdict(-1.0625 * (1 + 8 * torch.finfo(dtype).eps)) == "differs"
