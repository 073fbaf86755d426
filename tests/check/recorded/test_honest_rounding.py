"""Correct low-precision runs in PyTorch never differ, and no pattern fires on them."""

import pytest
from support.diffing import diff, kinds
from support.harness import optional_module

torch = optional_module("torch")
F = torch.nn.functional
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def stages(dtype, seed):
    generator = torch.Generator().manual_seed(seed)

    def random(*shape, scale=1.0):
        return (torch.randn(*shape, generator=generator) * scale).to(dtype)

    x, w, bias = random(40, 128), random(128, 128, scale=0.09), random(128)
    image, kernel = random(1, 8, 24, 24), random(8, 8, 3, 3, scale=0.12)
    q, k, v = (random(1, 4, 32, 16) for _ in range(3))
    outliers = torch.ones(128, dtype=dtype).index_fill(0, torch.tensor([5, 77]), 300)
    rows = torch.logspace(-2, 2, 40).to(dtype)[:, None]
    mask = torch.full((32, 32), -1e4).triu(1).to(dtype)
    plain = {
        "cast": x,
        "matmul": x @ w,
        "one token": x[:1] @ w,
        "linear": F.linear(x, w, bias),
        "relu": F.relu(x @ w),
        "outlier channels": (x @ w) * outliers,
        "outlier rows": (x * rows) @ w,
        "padded rows": F.pad(x @ w, (0, 0, 0, 24)),
        "layer norm": F.layer_norm(x, (128,), 1 + bias / 8, bias / 8),
        "rms norm": F.rms_norm(x, (128,)),
        "sigmoid": torch.sigmoid(x),
        "scaled": x * torch.tensor(0.3).to(dtype) if dtype != torch.float64 else x * 0.3,
        "convolution": F.conv2d(image, kernel, padding=1),
        "pooled": F.avg_pool2d(image, 2),
        "masked scores": q @ k.mT / 4 + mask,
    }
    deep = x
    for _ in range(12):
        deep = deep + F.gelu(F.layer_norm(deep, (128,)) @ random(128, 128, scale=0.09)) @ random(128, 128, scale=0.09)
    awkward = {
        "deep": deep,
        "gated": F.silu(x @ w) * (x @ w.T),
        "softmax": (x @ w).softmax(-1),
        "sharp softmax": (x @ w * 8).softmax(-1),
        "one softmax": (x[0] @ w * 3).softmax(-1),
        "log softmax": (x @ w).log_softmax(-1),
        "attention": F.scaled_dot_product_attention(q, k, v, is_causal=True),
        "sharp attention": F.scaled_dot_product_attention(q * 4, k, v, is_causal=True),
        "saturated": torch.tanh(x @ w * 4),
        "sparse": F.relu(x @ w - 2),
        "shifted norm": F.layer_norm(x + 10, (128,)),
        "running sum": x.cumsum(0),
        "row sums": x.sum(-1),
        "loss": x.square().mean(),
        "flat image": F.conv2d(torch.full((1, 8, 24, 24), 0.7, dtype=dtype), kernel, padding=1),
        "few logits": x[:1] @ w[:, :4],
    }
    return plain, awkward


def run(ulpscope, dtype, part, stored=lambda value: value):
    for name, precision, store in (("reference.pt", torch.float64, lambda value: value), ("port.pt", dtype, stored)):
        runs = {
            f"{seed} {key}": store(value) for seed in range(4) for key, value in stages(precision, seed)[part].items()
        }
        torch.save(runs, ulpscope.folder / name)
    return diff(ulpscope, "reference.pt", "port.pt")["stages"]


@pytest.mark.parametrize("precision", DTYPES)
def test_single_operators_pass(ulpscope, precision):
    result = run(ulpscope, DTYPES[precision], 0, torch.Tensor.float)
    assert {s["name"]: (s["noise"], s["causes"]) for s in result if s["verdict"] not in ("identical", "rounding")} == {}


@pytest.mark.parametrize("precision", DTYPES)
def test_awkward_operators_never_differ(ulpscope, precision):
    result = run(ulpscope, DTYPES[precision], 1)
    assert {s["name"]: (s["verdict"], s["causes"]) for s in result if s["verdict"] == "differs" or kinds(s)} == {}
