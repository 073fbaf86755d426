"""Near ties go either way in a correct port, and nothing else does."""

import numpy as np
import pytest
from support.checking import TYPES, normal, rounder
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")

bf16 = rounder("bf16")
TOP_K = """(float[50,64] x, float[64,120] w) => (float[50,6] v, int64[50,6] i) <int64[1] k = {6}> {
    s = MatMul(x, w)  v, i = TopK<sorted=%d>(s, k) }"""


def ranked(seed, k=6, **options):
    x, w = normal(seed, 50, 64), normal(seed + 100, 64, 120)
    values, indices = (torch.from_numpy(x).bfloat16() @ torch.from_numpy(w).bfloat16()).topk(k, **options)
    return {"v": values, "i": indices}, (x, w)


@pytest.mark.parametrize("seed", range(5))
def test_pytorchs_top_k_in_bf16_passes_and_its_flips_are_counted(text_model, seed):
    report = us.check(text_model(TOP_K % 1), *ranked(seed), precision="bf16")
    assert report.verdict == "rounding"
    noises = [stage["noise"] for stage in report.stages]
    assert any(0 < noise["flipped_ties"] <= noise["open_ties"] and noise["widest_margin"] < 6 for noise in noises)


def test_the_page_lists_the_choices_that_went_the_other_way(text_model, tmp_path):
    report = us.check(text_model(TOP_K % 1), *ranked(0), precision="bf16", html=tmp_path / "page.html")
    table = (tmp_path / "page.html").read_text().partition("went the other way")[2].partition("</table>")[0]
    noise = next(stage["noise"] for stage in report.stages if stage["noise"]["flipped_ties"])
    assert f"<td>{noise['open_ties']}</td><td>{noise['flipped_ties']}</td>" in table


def test_the_order_of_top_k_is_free_only_where_the_model_says_so(text_model):
    dump, inputs = ranked(0)
    backwards = {name: values.flip(-1) for name, values in dump.items()}
    assert us.check(text_model(TOP_K % 0), backwards, inputs, precision="bf16").verdict == "rounding"
    assert us.check(text_model(TOP_K % 1), backwards, inputs, precision="bf16").verdict == "differs"


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize("kept", [[1, 2, 3, 4, 5, 6], [0, 1, 2, 3, 4, 6], [0, 1, 2, 3, 4, 4]])
def test_other_ranks_differ(text_model, is_sorted, kept):
    dump, inputs = ranked(0, k=7)
    port = {name: values[:, kept] for name, values in dump.items()}
    assert us.check(text_model(TOP_K % is_sorted), port, inputs, precision="bf16").verdict == "differs"


MIXTURE = """(float[90,32] x) => (float[90,1,32] y) <int64[1] k = {4}, int64[2] two_axes = {1, 2}, int64[1] axis = {1},
    int64[1] third = {2}> {
    scores = MatMul(x, router)  best, chosen = TopK(scores, k)  gates = Softmax(best)
    w = Gather(experts, chosen)  rows = Unsqueeze(x, two_axes)  each = MatMul(rows, w)  flat = Squeeze(each, third)
    g = Unsqueeze(gates, axis)  y = MatMul(g, flat) }"""


def mixture(x, router, experts, used=4):
    scores = bf16(bf16(x) @ bf16(router))
    chosen = np.argsort(-scores, kind="stable")[:, :4]
    gates = np.exp(np.take_along_axis(scores, chosen, 1))
    gates = bf16(gates / gates.sum(1, keepdims=True))
    each = bf16(np.einsum("ti,tkio->tko", bf16(x), bf16(experts)[chosen]))
    return bf16(gates[:, None, :used] @ each[:, :used])


@pytest.mark.parametrize("seed", range(4))
def test_experts_that_were_not_dumped_are_inferred(text_model, seed):
    x, router, experts = normal(seed, 90, 32), normal(10, 32, 48, scale=0.18), normal(11, 48, 32, 32, scale=0.18)
    path = text_model(MIXTURE, router=router, experts=experts)
    (stage,) = us.check(path, mixture(x, router, experts), x, precision="bf16").stages
    assert stage.verdict == "rounding"
    # Copies that took other experts would expect several percent.
    assert stage["noise"]["expected_error"] < 0.01
    assert us.check(path, mixture(x, router, experts, used=3), x, precision="bf16").verdict == "differs"


def test_a_threshold_that_is_off_by_less_than_the_reach_of_a_tie_is_no_pass(text_model):
    path = text_model("(float[200,200] x) => (bool[200,200] y) { t = Tanh(x)  y = Greater(t, k) }", k=np.float32(0.5))
    x = normal(0, 200, 200)
    scores = bf16(np.tanh(bf16(x)))
    assert us.check(path, scores > 0.5, x, precision="bf16").verdict == "rounding"
    assert not us.check(path, scores > 0.506, x, precision="bf16").passed


@pytest.mark.parametrize("precision", TYPES)
def test_a_quantiser_rounds_either_way_only_near_a_tie(text_model, precision):
    path = text_model(
        "(float[40,64] x) => (float[40,16] y) { s = Mul(x, k)  codes = Round(s)  y = MatMul(codes, w) }",
        k=np.float32(9.7),
        w=(w := normal(1, 64, 16)),
    )
    r, x = rounder(precision), normal(0, 40, 64)
    scaled = r(r(x) * r(9.7))
    assert us.check(path, r(np.round(scaled) @ r(w)), x, precision=precision).passed
    assert not us.check(path, r(np.floor(scaled) @ r(w)), x, precision=precision).passed


@pytest.mark.parametrize("seed", range(3))
def test_a_fine_grid_does_not_absorb_a_gain_twice(text_model, seed):
    """Moved codes and the noise of their thresholds would each excuse half of the error."""
    path = text_model(
        """(float[40,24] x) => (float[40,24] y) { s = Add(x, shift)  c = Sub(s, shift)  t = Div(c, step)
            codes = Round(t)  y = Mul(codes, step) }""",
        shift=np.float32(3),
        step=np.float32(0.01),
    )
    x = normal(seed, 40, 24)

    def port(gain):
        return bf16(np.round(bf16(gain * bf16(bf16(bf16(x) + 3) - 3) / bf16(0.01))) * bf16(0.01))

    assert us.check(path, port(1), x, precision="bf16").passed
    assert not any(us.check(path, port(gain), x, precision="bf16").passed for gain in (0.9, 0.95, 0.97))


def test_rounded_copies_may_hide_a_difference_at_any_distance(text_model):
    path = text_model(
        """(float[n,800] x, int64[800] order) => (float[n,800] y) {
            s = Add(x, shift)  other = Gather<axis=1>(s, order)  y = Sub(s, other) }""",
        shift=np.float32(24),
    )
    x = bf16(normal(0, 4, 800, scale=0.2))
    for distance in 1, 2, 64, 89, 144, 233, 377:
        order, s = np.roll(np.arange(800), distance), x + np.float32(24)
        report = us.check(path, {"s": bf16(s), "y": bf16(s - s[:, order])}, {"x": x, "order": order}, precision="bf16")
        assert report.verdict != "differs", distance


@pytest.mark.parametrize("indices", [[0, 1], [1, 0], [0, 2], [2, 0], [1, 2], [2, 1]])
def test_equal_scores_may_come_in_any_order(text_model, indices):
    path = text_model("(float[5] x) => (float[3] v, int64[3] i) <int64[1] k = {3}> { v, i = TopK(x, k) }")
    x = np.float32([1, 1, 1, 0, 2])
    assert us.check(path, {"v": x[[4, 0, 1]], "i": np.array([4, *indices])}, x, precision="f32").passed


def test_the_argmax_of_a_mask_is_its_first_true(text_model):
    path = text_model(
        "(float[24,40] x) => (int64[24] y) { m = Greater(x, k)  f = Cast<to=1>(m)  y = ArgMax<axis=1, keepdims=0>(f) }",
        k=np.float32(0.5),
    )
    x = normal(0, 24, 40)
    assert us.check(path, (x > 0.5).argmax(1), x, precision="f32").passed
    assert us.check(path, 39 - (x > 0.5)[:, ::-1].argmax(1), x, precision="f32").verdict == "differs"


def test_a_port_that_overturns_every_argmax_is_no_pass(text_model):
    path = text_model("(float[24,500] x) => (int64[24] y) { s = Sigmoid(x)  y = ArgMax<axis=1, keepdims=0>(s) }")
    x = normal(0, 24, 500, scale=4)
    assert not us.check(path, np.argsort(x)[:, -2], x, precision="bf16").passed


@pytest.mark.parametrize("precision", TYPES)
def test_dumping_a_rows_maximum_keeps_the_pass(text_model, precision):
    path = text_model(
        """(float[30,20] x) => (bool[30,20] y) <int64[1] axis = {1}> {
        e = Exp(x)  m = ReduceMax(e, axis)  y = Equal(e, m) }"""
    )
    r, x = rounder(precision), normal(0, 30, 20)
    e = r(np.exp(r(x)))
    peak = e.max(1, keepdims=True)
    assert us.check(path, {"m": peak, "y": e == peak}, x, precision=precision).passed


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_pixels_are_data_and_not_positions(text_model, precision):
    path = text_model(
        "(uint8[40,40] x) => (float[40,40] y) { f = Cast<to=1>(x)  s = Div(f, k)  y = Sin(s) }", k=np.float32(41)
    )
    r, x = rounder(precision), np.random.default_rng(0).integers(0, 256, (40, 40), np.uint8)
    assert us.check(path, r(np.sin(r(x / 41))), x, precision=precision).verdict == "rounding"


@pytest.mark.parametrize("seed", range(4))
def test_a_slight_fault_is_found_although_it_also_turns_a_few_choices(text_model, seed):
    x = normal(seed, 384, 128) * np.exp(normal(seed + 50, 384, 1) / 5) / 10
    w = normal(seed + 100, 128, 96) / 11
    path = text_model(
        """(float[384,128] x) => (float[384,96] y) <float zero = {0}, float slope = {0.25}> {
            n = LayerNormalization(x, gain)  h = Gelu(n)  a = MatMul(h, w)
            positive = Greater(a, zero)  b = Mul(a, slope)  y = Where(positive, a, b) }""",
        gain=np.ones(128, np.float32),
        w=w,
    )
    functional = torch.nn.functional

    def check(epsilon):
        hidden = functional.gelu(functional.layer_norm(torch.from_numpy(x).half(), (128,), eps=epsilon))
        return us.check(path, functional.leaky_relu(hidden @ torch.from_numpy(w).half(), 0.25), x, precision="f16")

    assert check(1e-5).verdict == "rounding"
    assert [cause.kind for cause in check(1e-6).stages[0].causes] == ["epsilon"]
