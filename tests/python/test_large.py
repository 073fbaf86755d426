"""Stages so large that the walk takes them in parts, and keeps the copies of only some columns."""

import pytest
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")
functional = torch.nn.functional

DRAW = torch.Generator().manual_seed(0)
X, HEAD = (torch.randn(*shape, generator=DRAW).half() for shape in ((1, 72, 36), (30011, 36)))


def logits(x, epsilon=1e-6, cap=30):
    return cap * torch.tanh(functional.linear(functional.rms_norm(x, (36,), eps=epsilon), HEAD.to(x.dtype)) / cap)


PORT = logits(X.float()).half()


def checked(port, **options):
    return us.check(logits, port, X, precision="f16", **options)


def test_the_result_depends_on_neither_memory_nor_threads(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    roomy, cramped = checked(PORT), checked(PORT, memory=0.01, threads=1)
    assert roomy.verdict == "rounding"
    assert roomy.to_dict()["stages"] == cramped.to_dict()["stages"]
    assert not list(tmp_path.iterdir())


def test_values_past_the_budget_need_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    with pytest.raises(us.Error, match="set TMPDIR to a folder with room"):
        checked(PORT, memory=0.001)


# The copies of column 29,999 are not kept.
@pytest.mark.parametrize(
    ("place", "gain", "offset"), [((0, 71, 29999), 1, 0.5), ((0, ..., 29999), 1.02, 0), ((0, 40), 1.004, 0)]
)
def test_a_fault_in_one_element_column_or_row_is_found(place, gain, offset):
    port = PORT.clone()
    port[place] = gain * port[place] + offset
    assert checked(port, no_causes=True).verdict == "differs"


def test_its_cause_is_named():
    (cause,) = checked(logits(X.float(), epsilon=1e-2).half()).stages[0].causes
    assert "an epsilon of 0.01" in cause.detail.lower()


@pytest.mark.parametrize("is_fused", [False, True])
def test_a_long_attention_is_judged_by_heads(is_fused):
    inputs = tuple(torch.randn(1, 3, 430, 8, generator=DRAW).bfloat16() for _ in "qkv")
    causal = torch.ones(430, 430, dtype=torch.bool).tril()

    def attention(q, k, v, mask=causal):
        if is_fused:
            return functional.scaled_dot_product_attention(q, k, v, mask)
        return (q @ k.mT / 8**0.5).masked_fill(~mask, -torch.inf).softmax(-1) @ v

    leaky = causal.repeat(3, 1, 1)
    leaky[2, 20, 21:] = True
    for mask, verdict in (causal, "rounding"), (leaky, "differs"):
        port = attention(*inputs, mask)
        assert us.check(attention, port, inputs, precision="bf16", no_causes=True).verdict == verdict


def test_a_long_chain_keeps_few_copies(tmp_path, monkeypatch):
    """Past the budget, a check fails for want of a folder. All the copies of the terms would take 1.1 GB."""
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    x, weight = (torch.randn(*shape, generator=DRAW).half().float() for shape in ((700, 8), (800, 8)))

    def chain(x):
        total = functional.linear(x, weight)
        for term in range(30):
            total = total * 0.9 + x[:, term % 8, None] * weight[:, term // 8]
        return total

    assert us.check(chain, chain(x).half(), x, precision="f16", no_causes=True, memory=0.4).verdict == "rounding"
