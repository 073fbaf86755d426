"""Causes that come from mutations by rule. Each port is written in PyTorch, with one mistake."""

import pytest
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")
functional = torch.nn.functional

DRAW = torch.Generator().manual_seed(0)
X, WEIGHT, GAIN = (torch.randn(*shape, generator=DRAW) for shape in ((24, 96), (96, 96), (96,)))
HEADS = tuple(torch.randn(2, 2, 24, 32, generator=DRAW) for _ in "qkv")
CAUSAL = torch.ones(24, 24, dtype=torch.bool).tril()
POSITIONS, FREQUENCIES = torch.arange(24.0), 1e4 ** -(torch.arange(16) / 16)


def named(reference, port, inputs, precision="f32"):
    inputs = inputs if isinstance(inputs, tuple) else (inputs,)
    report = us.check(reference, port(*inputs), inputs, precision=precision)
    assert report.verdict == "differs"
    return [f"{cause.kind}: {cause.detail}" for cause in report.stages[0].causes if cause.evidence == "model"]


def rms(x, divisor=96):
    return x * (x.square().sum(-1, keepdim=True) / divisor + 1e-6).rsqrt()


def padded_softmax(x):
    return functional.pad(x, (0, 32)).softmax(-1)[:, :96]


def in_bf16(x):
    return functional.linear(x.bfloat16(), WEIGHT.T.bfloat16(), GAIN.bfloat16())


def interleaved(weight):
    return weight.unflatten(0, (-1, 2, 16)).transpose(1, 2).flatten(0, 2)


@pytest.mark.parametrize(
    ("reference", "port", "words"),
    [
        (lambda x: x.exp() / x.abs().sum(-1, True), torch.exp, "scale_missing: Leaving out the division"),
        (lambda x: x.sin() * x.cos(), lambda x: x.sin() * x.cos() ** 2, "scale_doubled"),
        (lambda x: x.sin() - x.cos(), lambda x: x.sin() + x.cos(), "sign_flipped"),
        (lambda x: x.abs().sqrt() @ WEIGHT, lambda x: x.abs() @ WEIGHT, "step_missing: Leaving out the Sqrt"),
        (lambda x: x + rms(x) @ WEIGHT, lambda x: rms(x) + rms(x) @ WEIGHT, "after the norm"),
        (lambda x: rms(x) * GAIN @ WEIGHT, lambda x: x @ WEIGHT, "the norm with its gain"),
        (lambda x: rms(x) * (1 + GAIN), lambda x: rms(x) * GAIN, "weight in place of 1 + weight"),
        (lambda x: functional.rms_norm(x, (96,), GAIN, 1e-6), lambda x: rms(x, 128) * GAIN, "by 128 in place of 96"),
        (lambda x: x.softmax(-1), padded_softmax, "also counts 32 scores of zero"),
        (lambda x: x.log_softmax(-1), lambda x: x - x[:, :64].logsumexp(-1, True), "leaves out the last 32"),
        (lambda x: x.sum(0), lambda x: x[:16].sum(0), "leaves out the last 8"),
        (lambda x: x.cumsum(-1), lambda x: x.cumsum(-1) - x, "scan_mode"),
        (lambda x: x @ WEIGHT, lambda x: x @ interleaved(WEIGHT), "halves of each 32 inputs are interleaved"),
        (lambda x: x.tanh() @ WEIGHT, lambda x: x.tanh().bfloat16().float() @ WEIGHT, "lower_precision"),
        (lambda x: (x @ WEIGHT + GAIN).tanh(), lambda x: in_bf16(x).float().tanh(), "Computing the MatMul in bf16"),
        (lambda x: x * torch.hann_window(96), lambda x: x * torch.hann_window(96, False), "symmetric Hann"),
        (lambda x: x @ WEIGHT + GAIN, lambda x: x @ WEIGHT + GAIN * (POSITIONS < 16)[:, None], "8 of the 24 rows"),
    ],
)
def test_a_mistake_is_named(reference, port, words):
    (cause,) = named(reference, port, X)
    assert words in cause


def halves(x, angles):
    a, b = x.chunk(2, -1)
    return torch.cat([a * angles.cos() - b * angles.sin(), b * angles.cos() + a * angles.sin()], -1)


def turned(x, angles):
    (a, b), angles = x.chunk(2, -1), angles.repeat(1, 2)
    return x * angles.cos() + torch.cat([-b, a], -1) * angles.sin()


def neighbours(x, angles):
    a, b = x[..., ::2], x[..., 1::2]
    return torch.stack([a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()], -1).flatten(-2)


def attention(rotate=turned, positions=POSITIONS, frequencies=FREQUENCIES, mask=CAUSAL, held=torch.float32):
    angles = (positions[:, None] * frequencies).to(held).float()
    return lambda q, k, v: functional.scaled_dot_product_attention(rotate(q, angles), rotate(k, angles), v, mask)


@pytest.mark.parametrize("rotate", [halves, turned, neighbours])
@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ({"frequencies": 5e5 ** -(torch.arange(16) / 16)}, "base of 500000"),
        ({"frequencies": FREQUENCIES / 4}, "all divided by 4"),
        ({"frequencies": -FREQUENCIES}, "rotary_direction"),
        ({"frequencies": 0 * FREQUENCIES}, "rotary_missing"),
        ({"positions": POSITIONS + (POSITIONS >= 17)}, "off by +1 from position 17"),
        ({"positions": POSITIONS.clamp(max=16)}, "stop at 16"),
        ({"held": torch.bfloat16}, "angles to bf16"),
    ],
)
def test_a_rotary_mistake_is_named_from_folded_tables(rotate, mistake, words):
    (cause,) = named(attention(rotate), attention(rotate, **mistake), HEADS)
    assert words in cause


@pytest.mark.parametrize(
    ("reference", "port", "words"),
    [
        (attention(halves), attention(neighbours), "rotary_pairing"),
        (attention(neighbours), attention(halves), "rotary_pairing"),
        (attention(), attention(mask=CAUSAL.triu(-9)), "window of 10 keys"),
        (attention(mask=CAUSAL.triu(-9)), attention(), "all earlier keys"),
        (attention(mask=None), attention(), "mask_added"),
    ],
)
def test_a_mistake_in_an_attention_is_named(reference, port, words):
    (cause,) = named(reference, port, HEADS)
    assert words in cause


def test_a_likeness_of_size_is_no_cause():
    x = (X.abs().repeat(1, 40) + 1).half()
    exact = x.double().sum(-1)
    port = (exact * (1 + 0.004 * torch.randn(24, generator=torch.Generator().manual_seed(1)))).half()
    (stage,) = us.check(lambda x: x.sum(-1), port, x, precision="f16").stages
    assert (stage.verdict, stage.causes) == ("differs", ())
    assert any("no emulation of those has the same errors" in note for note in stage["notes"])


def tf32(x):
    return ((x.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def deep(x, faulty=None, **changes):
    for layer in range(24):
        steps = {"activation": functional.gelu, "epsilon": 1e-5, "product": torch.matmul}
        steps |= changes if layer == faulty else {}
        hidden = functional.layer_norm(x, (96,), 1 + GAIN / 4, eps=steps["epsilon"]) @ WEIGHT.roll(layer, 0) / 10
        x = x + steps["product"](steps["activation"](hidden), WEIGHT.roll(layer, 1)) / 30
    return x


@pytest.mark.parametrize(
    ("layer", "change", "words"),
    [
        (2, {"activation": functional.silu}, 'SiLU in place of exact GELU at "gelu_2"'),
        (19, {"epsilon": 1e-2}, "epsilon of 0.01 in place of 1e-05"),
        (7, {"product": lambda a, b: tf32(a) @ tf32(b)}, "tf32_operands: Rounding both factors"),
    ],
)
def test_one_place_among_many_is_found_from_the_output(layer, change, words):
    (cause,) = named(deep, lambda x: deep(x, layer, **change), X)
    assert words in cause
    assert "more place" not in cause


@pytest.mark.parametrize("softmax_first", [False, True])
def test_a_smaller_top_k_is_named(softmax_first):
    def routed(x, k=4):
        scores = x @ WEIGHT[:, :16] / 10
        gates, experts = (scores.softmax(-1) if softmax_first else scores).topk(k)
        gates = gates / gates.sum(-1, True) if softmax_first else gates.softmax(-1)
        return (gates[..., None] * WEIGHT[experts] * x[:, None]).sum(1)

    (cause,) = named(routed, lambda x: routed(x, 2), X)
    assert "top-2 in place of the top-4" in cause


@pytest.mark.parametrize("is_fused", [False, True])
def test_one_overflow_is_named_where_others_were_avoided(is_fused):
    def norm(x, squares):
        if is_fused and squares is torch.square:
            return functional.rms_norm(x, (96,), eps=1e-6)
        return x * (squares(x).mean(-1, True) + 1e-6).rsqrt()

    def model(x, squares=torch.square):
        return norm(x, torch.square) @ WEIGHT + norm(x.flip(0), squares)

    x = (X * torch.where(POSITIONS % 3 == 0, 200, 1)[:, None]).half().float()
    (cause,) = named(model, lambda x: model(x, lambda y: y.half().square().float()).half(), x, "f16")
    assert cause.startswith("overflow")


@pytest.mark.parametrize("is_fused", [False, True])
def test_an_overflow_in_every_row_is_not_taken_for_a_missing_branch(is_fused):
    def norm(x):
        return functional.rms_norm(x, (96,), eps=1e-6) if is_fused else rms(x)

    def model(x, second=norm):
        x = x + 20 * norm(x) @ WEIGHT
        return x + 20 * second(x) @ WEIGHT

    def overflowing(x):
        return x * x.half().square().float().mean(-1, True).rsqrt()

    (cause,) = named(model, lambda x: model(x, overflowing).half(), (300 * X).half().float(), "f16")
    assert cause.startswith("overflow")


@pytest.mark.parametrize("seed", range(3))
def test_of_two_slight_faults_that_resemble_each_other_the_likelier_is_named(seed):
    """At a variance of 0.384, an epsilon of 0.001 shrinks a row of 384 just as a divisor of n - 1 does."""
    x = (0.62 * torch.randn(40, 384, generator=torch.Generator().manual_seed(seed))).half().float()
    port = lambda x: ((x - x.mean(-1, True)) / x.std(-1, keepdim=True)).half()  # noqa: E731
    (cause,) = named(lambda x: functional.layer_norm(x, (384,), eps=1e-12), port, x, "f16")
    assert cause.startswith("variance_unbiased")
