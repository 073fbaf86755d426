"""What a pass promises, in the order of docs/verdict.md. Each wrong port stands beside the right one that it spoils."""

import numpy as np
import pytest
from support.checking import TYPES, normal, rounder
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")

f32 = np.float32


def softmax(scores):
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def verdict(path, port, inputs, precision):
    return us.check(path, port, inputs, precision=precision).verdict


# A measured error is never excused.


@pytest.mark.parametrize("rule", [{"precision": "f32"}, {"rtol": 1e-4, "atol": 1e-4}])
def test_a_lost_bias_does_not_pass_as_the_product_before_it(text_model, tmp_path, rule):
    x, w, bias = normal(0, 32, 64), normal(1, 64, 48), normal(2, 48) / 3
    path = text_model(
        "(float[32,64] x) => (float[32,48] y) { h = Relu(x) m = MatMul(h, w) y = Add(m, bias) }", w=w, bias=bias
    )
    hidden = np.maximum(x, 0)
    for added, passes in ((bias, True), (0, False)):
        dump = tmp_path / f"{passes}.safetensors"
        optional_module("safetensors.numpy").save_file({"hidden": hidden, "logits": hidden @ w + added}, dump)
        assert us.check(path, dump, x, allow_missing=True, **rule).passed == passes


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_garbage_in_ill_conditioned_rows_withholds_the_pass(text_model, precision):
    path = text_model("(float[40,96] x) => (float[40,96] y) { y = LayerNormalization(x, gain) }", gain=np.ones(96, f32))
    x = normal(0, 40, 96)
    x[28:] = 1.7
    y = torch.nn.functional.layer_norm(torch.from_numpy(x).double(), [96]).numpy()
    assert verdict(path, y.astype(TYPES[precision]), x, precision) == "rounding"
    y[28:] = normal(1, 12, 96, scale=0.3)
    report = us.check(path, y.astype(TYPES[precision]), x, precision=precision)
    assert not report.passed


def test_a_stage_that_was_only_excused_is_not_built_on(text_model):
    path = text_model(
        "(float[64,24] a, float[64,24] b) => (float[64,24] y) { d = Sub(a, b)  s = Mul(d, k)  y = Tanh(s) }", k=f32(500)
    )
    a = 4 + normal(0, 64, 24, scale=0.5)
    b = a + normal(1, 64, 24, scale=1e-3)
    wrong = normal(2, 64, 24, scale=0.5).astype("f2")
    report = us.check(path, {"s": wrong, "y": np.tanh(wrong)}, (a, b), precision="f16")
    assert report.stages[0].verdict == "undecided"
    assert report.stages[1].verdict in ("undecided", "differs")
    assert "ill-conditioned" in " ".join(report.stages[0]["notes"])


@pytest.mark.parametrize("digits", [4, 5, 7])
def test_the_bound_is_no_finer_than_the_printed_digits(text_model, tmp_path, digits):
    path = text_model("(float[500] x) => (float[500] y) { y = Tanh(x) }")
    x = normal(0, 500)
    np.savetxt(tmp_path / "y.txt", np.tanh(x), fmt=f"%.{digits}f")
    (stage,) = us.check(path, tmp_path / "y.txt", x, precision="f32").stages
    assert stage.verdict == "rounding"
    assert stage["noise"]["ruled_out"] > np.std(np.loadtxt(tmp_path / "y.txt") - np.tanh(x)) / np.tanh(x).std()


def test_three_printed_digits_neither_pass_nor_convict_a_correct_port(text_model, tmp_path):
    path = text_model("(float[500] x) => (float[500] y) { y = Tanh(x) }")
    x = normal(0, 500)
    for gain, expected in [(1, "undecided"), (1.01, "differs")]:
        np.savetxt(tmp_path / "y.txt", gain * np.tanh(x), fmt="%.3f")
        assert verdict(path, tmp_path / "y.txt", x, "f32") == expected


# What is exact gets no noise.


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_a_length_that_was_summed_in_floats_is_no_tie(text_model, precision):
    path = text_model(
        """(float[3,4] durations, float[3,90] x) => (float[3,90] y) <int64[1] axis = {1}, float zero = {0}> {
        frames = Ceil(durations)  length = ReduceSum(frames, axis)  kept = Less(positions, length)
        y = Where(kept, x, zero) }""",
        positions=np.arange(90, dtype=f32),
    )
    durations, x = np.arange(12, dtype=f32).reshape(3, 4) + f32(5.5), normal(0, 3, 90)
    length = np.ceil(durations).sum(1, keepdims=True)
    right, wrong = ((x * (np.arange(90) < n)).astype(TYPES[precision]) for n in (length, length + 1))
    assert us.check(path, right, (durations, x), precision=precision).passed
    assert verdict(path, wrong, (durations, x), precision) == "differs"


def test_an_element_always_equals_its_rows_maximum(text_model):
    path = text_model(
        """(float[30,20] x) => (bool[30,20] y) <int64[1] axis = {1}> {
        e = Exp(x)  m = ReduceMax(e, axis)  y = Equal(e, m) }"""
    )
    x = normal(0, 30, 20)
    assert verdict(path, x == x.max(1, keepdims=True), x, "f32") == "identical"
    assert not us.check(path, np.zeros((30, 20), bool), x, precision="f32").passed


def test_a_value_over_itself_is_one(text_model):
    path = text_model(
        """(float[30,20] x) => (bool[30,20] y) <int64[1] axis = {1}, float one = {1}> {
        e = Exp(x)  m = ReduceMax(e, axis)  q = Div(e, m)  y = GreaterOrEqual(q, one) }"""
    )
    x = normal(0, 30, 20)
    x[7, 3] = 9
    marks = x == x.max(1, keepdims=True)
    assert verdict(path, marks, x, "f32") == "identical"
    marks[7] = False
    assert verdict(path, marks, x, "f32") == "differs"


def test_a_score_is_masked_only_if_a_mask_went_into_it(text_model):
    path = text_model("(float[16,12] x, float[16,12] b) => (float[16,12] y) { s = Add(x, b)  y = Softmax(s) }")
    x, mask = normal(0, 16, 12), np.where(np.tri(16, 12), 0, -1e9).astype(f32)
    other_mask = x + np.where(mask < 0, -1e4, 0).astype(f32)
    assert us.check(path, {"s": other_mask, "y": softmax(other_mask)}, (x, mask), precision="f32").passed
    low = normal(1, 16, 12) - f32(2e4)
    assert verdict(path, {"s": 2 * (x + low), "y": softmax(2 * (x + low))}, (x, low), "f32") == "differs"


@pytest.mark.parametrize("precision", TYPES)
def test_rows_that_a_mask_covers_whole_may_lose_their_scores(text_model, precision):
    path = text_model("(float[24,24] x, float[24,24] b) => (float[24,24] y) { s = Add(x, b)  y = Softmax(s) }")
    x, mask = normal(0, 24, 24, scale=2), np.zeros((24, 24), f32)
    mask[20:] = mask[:, 20:] = -6e4
    r = rounder(precision)
    assert verdict(path, r(softmax(r(r(x) + r(mask)))), (x, mask), precision) != "differs"


def test_rows_that_a_mask_covers_whole_may_keep_their_scores(text_model):
    path = text_model("(float[24,24] x, float[24,24] b) => (float[24,24] y) { s = Add(x, b)  y = Softmax(s) }")
    x, is_hidden = normal(0, 24, 24), ~np.tri(24, dtype=bool) | (np.arange(24) < 4)
    inputs, y = (x, np.where(is_hidden, np.finfo(f32).min, f32(0))), softmax(x - f32(65504) * is_hidden)
    assert verdict(path, y.astype("f2"), inputs, "f16") == "undecided"
    assert verdict(path, np.roll(y, 1, 1).astype("f2"), inputs, "f16") == "differs"


def test_equal_values_in_a_dump_may_be_rounded_copies_of_unequal_ones(text_model):
    path = text_model(
        "(float[64,32] x) => (float[64,32] y) { s = Add(x, k)  t = Gather(s, before)  y = Sub(s, t) }",
        k=f32(24),
        before=np.roll(np.arange(64), 1),
    )
    r = rounder("bf16")
    for seed in range(5):
        x = r(normal(seed, 64, 32))
        dump = {"s": r(x + 24), "y": r(x - np.roll(x, 1, 0))}
        assert verdict(path, dump, x, "bf16") != "differs"


# A coherent error stands out.


@pytest.mark.parametrize("where", [np.s_[:], np.s_[5]])
def test_a_gain_within_each_elements_noise_differs(text_model, where):
    path = text_model("(float[8,20000] x) => (float[8,20000] y) { y = Softmax(x) }")
    r = rounder("bf16")
    x = r(normal(0, 8, 20000))
    y = softmax(x)
    assert verdict(path, r(y), x, "bf16") == "rounding"
    y[where] *= 1.025
    assert verdict(path, r(y), x, "bf16") == "differs"


# An allowance needs a kernel that has it.


def test_a_long_mean_may_be_summed_in_one_chain_but_may_not_skip_terms(text_model):
    count = 2**20
    path = text_model(f"(float[{count}] x) => (float y) {{ y = ReduceMean<keepdims=0>(x) }}")
    x = np.random.default_rng(0).random(count, f32)
    assert us.check(path, x.mean(), x, precision="f32").passed
    assert us.check(path, x.cumsum(dtype=f32)[-1] / f32(count), x, precision="f32").passed
    assert verdict(path, x[:-4096].sum() / f32(count), x, "f32") == "differs"


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_a_scatter_may_add_in_any_order(text_model, precision):
    path = text_model(
        """(float[900,8] x, int64[900,1] rows) => (float[6,8] y) { y = ScatterND<reduction="add">(zeros, rows, x) }""",
        zeros=np.zeros((6, 8), f32),
    )
    x, rows = normal(0, 900, 8), np.random.default_rng(1).integers(0, 6, (900, 1))

    def added(order):
        y = np.zeros((6, 8), TYPES[precision])
        np.add.at(y, rows[order, 0], x[order].astype(y.dtype))
        return y

    assert verdict(path, added(np.s_[::-1]), (x, rows), precision) == "rounding"
    assert verdict(path, added(np.s_[:-32]), (x, rows), precision) == "differs"


def test_pixels_are_no_evidence_of_bf16(text_model):
    path = text_model("(float[40,40] x) => (float[40,40] y) { y = Mul(x, k) }", k=f32(1.002))
    x = np.random.default_rng(0).integers(0, 256, (40, 40)).astype(f32)
    assert not us.check(path, x, x).passed
    assert us.check(path, rounder("bf16")(x / 7 * f32(1.002)), x / 7).passed


# A test that cannot fail is no pass.


def test_a_constant_output_is_undecided_on_those_inputs_alone(text_model):
    path = text_model("(float[9,30] x) => (float[9,30] y) { y = Relu(x) }")
    x = normal(0, 9, 30)
    assert verdict(path, np.maximum(x, 0), x, "f32") == "identical"
    assert verdict(path, 0 * x, -abs(x), "f32") == "undecided"


def test_an_output_that_is_nearly_all_nan_is_undecided(text_model):
    path = text_model("(float[40,30] x) => (float[40,30] y) { y = Tanh(x) }")
    x = normal(0, 40, 30)
    x[2:] = np.nan
    assert verdict(path, np.tanh(x), x, "f32") == "undecided"
    assert us.diff(x, x).verdict == "undecided"


def test_weights_that_the_inputs_never_reach_are_counted(text_model):
    experts = normal(0, 8, 16, 16)
    path = text_model(
        """(float[3,1,16] x, float[3,8] scores) => (float[3,1,16] y) {
        chosen = ArgMax<axis=1, keepdims=0>(scores)  w = Gather(experts, chosen)  y = MatMul(x, w) }""",
        experts=experts,
    )
    x, chosen = normal(1, 3, 1, 16), np.array([1, 6, 1])
    report = us.check(path, x @ experts[chosen], (x, np.eye(8, dtype=f32)[chosen]), precision="f32")
    assert report.passed
    assert any(str(6 * 16 * 16) in note for note in report.to_dict()["notes"])


# Advice can be followed.


def test_an_f32_port_is_not_told_to_run_in_f32(text_model):
    path = text_model("(float[32,32] a, float[32,32] b) => (float[32,32] y) { s = Add(a, b)  y = Sub(s, a) }")
    a, b = normal(0, 32, 32, scale=1e4), normal(1, 32, 32, scale=0.01)
    report = us.check(path, a + b - a, (a, b), precision="f32")
    assert report.verdict == "undecided"
    assert "in f32" not in report.stages[0]["next_step"]
    assert "better conditioned" in report.stages[0]["next_step"]


def test_a_port_that_is_finer_than_stated_is_told_so(text_model):
    path = text_model("(float[32,32] x) => (float[32,32] y) { y = Tanh(x) }")
    x = normal(0, 32, 32)
    for precision, advice in [("f32", ["--precision f32"]), ("f16", ["--precision f16"]), ("bf16", [])]:
        notes = " ".join(us.check(path, np.tanh(x).astype(TYPES[precision]), x, precision="bf16").to_dict()["notes"])
        assert [option for option in ("--precision f32", "--precision f16") if option in notes] == advice


# What a kernel returns is what its callers get.


def test_assert_matches_holds_an_array_to_its_shape_and_type(text_model):
    path = text_model("(float[6,50] x) => (float[6,50] y) { y = Tanh(x) }")
    x = normal(0, 6, 50)
    y = np.tanh(x)
    us.assert_matches(y, path, x, "f16")
    us.assert_matches(y.astype("f2"), path, x, "f16")
    for spoilt, words in [(y.ravel(), "shape"), (y[None], "shape"), (y.astype(TYPES["bf16"]), "coarser")]:
        assert us.check(path, spoilt, x, precision="f16").passed
        with pytest.raises(AssertionError, match=words):
            us.assert_matches(spoilt, path, x, "f16")


# With no model.


def test_diff_does_not_excuse_zeros_by_their_lack_of_digits(tmp_path):
    small = abs(normal(0, 20, 50, scale=0.01))
    np.savetxt(tmp_path / "zeros.txt", 0 * small, fmt="%g")
    assert us.diff(small, tmp_path / "zeros.txt").verdict == "differs"


def test_diff_holds_a_small_column_to_its_own_size():
    table = abs(normal(0, 200, 5, scale=400))
    table[:, 3] = np.linspace(0.3, 0.9, 200)
    assert us.diff(table, table.astype("f2")).passed
    spoilt = table.copy()
    spoilt[:, 3] += 0.05
    assert not us.diff(table, spoilt.astype("f2")).passed


def test_one_number_with_an_error_that_rounding_seldom_makes_is_undecided(text_model):
    path = text_model("(float[64] x) => (float y) { y = ReduceSum<keepdims=0>(x) }")
    x = np.float32(np.arange(64) % 7 + 0.25)
    x[0] += 0.5
    exact = np.float64(x.sum())
    sigma = us.check(path, exact * 1.0001, x, precision="f16").stages[0]["noise"]["expected_error"]
    verdicts = [us.check(path, exact * (1 + z * sigma), x, precision="f16").verdict for z in (2, 5, 9)]
    assert verdicts == ["rounding", "undecided", "differs"]


@pytest.mark.parametrize("mask", [-1e4, -1e9])
def test_a_row_that_a_mask_erases_in_16_bits_may_be_anything(text_model, mask):
    path = text_model("(float[20,20] x, float[20,20] m) => (float[20,20] y) { s = Add(x, m)  y = Softmax(s) }")
    x = np.random.default_rng(0).standard_normal((20, 20)).astype(np.float16).astype(np.float32)
    masks = np.float32(np.arange(20)[:, None] >= 18) * np.full((20, 20), mask, np.float32)
    kept = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    for port in kept, kept * (masks == 0):
        assert us.check(path, port.astype(np.float16), (x, masks), precision="f16").verdict != "differs"


@pytest.mark.parametrize("scale", [1e3, 1e4, 1e6])
def test_a_port_that_is_small_noise_gets_no_cause(scale):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 32))
    report = us.check(model, torch.randn(9, 32), scale * torch.randn(9, 64), precision="f16")
    assert (report.verdict, list(report.stages[0].causes)) == ("differs", [])


def test_a_row_that_strays_after_an_undecided_stage_differs_only_by_a_wide_margin(text_model):
    path = text_model(
        "(float[40,256] x) => (float[40,256] y) { s = Add(x, shift)  c = Sub(s, shift)  y = Neg(c) }", shift=f32(300)
    )
    bf16 = rounder("bf16")
    x = bf16(normal(0, 40, 256, scale=3))
    c = bf16(x + 300) - 300
    stray = np.outer(np.arange(40) == 7, np.sign(normal(1, 256))).astype(f32)
    verdicts = [us.check(path, {"c": c, "y": size * stray - c}, x, precision="bf16").verdict for size in (4, 12)]
    assert verdicts == ["undecided", "differs"]
    assert us.check(path, {"y": 4 * stray - c}, x, precision="bf16").verdict == "differs"


def test_a_stage_that_differs_vouches_for_no_earlier_one(text_model):
    path = text_model(
        "(float[40,256] x) => (float[40,256] y) { s = Add(x, shift)  c = Sub(s, shift)  y = Add(c, x) }", shift=f32(300)
    )
    bf16 = rounder("bf16")
    x = bf16(normal(0, 40, 256, scale=3))
    c = bf16(x + 300) - 300

    def verdicts(y):
        return [stage.verdict for stage in us.check(path, {"c": c, "y": bf16(y)}, x, precision="bf16").stages]

    assert verdicts(c + x)[0] == "rounding"
    assert verdicts(c - x) == ["undecided", "differs"]


@pytest.mark.parametrize("precision", ["f32", "f16", "bf16"])
def test_a_log_sum_exp_near_zero_has_the_error_of_its_sum(precision):
    dtype = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}[precision]
    x = torch.from_numpy(normal(0, 200, 8, scale=2))
    x = (x.log_softmax(-1) + torch.from_numpy(normal(1, 200, 1, scale=0.3))).to(dtype)
    for port, passes in (x.logsumexp(-1), True), (x[:, 1:].logsumexp(-1), False):
        assert us.check(lambda x: x.logsumexp(-1), port, x, precision=precision).passed == passes


@pytest.mark.parametrize("precision", ["f32", "f16", "bf16"])
@pytest.mark.parametrize(("op", "divisor"), [("Sum", 1), ("Mean", 4)])
def test_a_sum_of_tensors_may_store_its_partial_sums(text_model, op, divisor, precision):
    inputs = ", ".join(f"float[50,64] {name}" for name in "abcd")
    path = text_model(f"({inputs}) => (float[50,64] y) {{ y = {op}(a, b, c, d) }}")
    r = rounder(precision)
    a, b, c, d = values = r(normal(0, 4, 50, 64))
    for gain, expected in (1, "rounding"), (1.05, "differs"):
        port = r(r(r(a + b) + c) + f32(gain) * d) / divisor
        assert verdict(path, port, dict(zip("abcd", values, strict=True)), precision) == expected
