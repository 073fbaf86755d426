import numpy as np
import pytest
from support.harness import optional_module
from support.layouts import run_on, ternary

torch = optional_module("torch")
files = optional_module("safetensors.torch")

GROUPS = [32, 8, 8]


def quantize(ulpscope, tensor, *options):
    files.save_file({"x": tensor}, ulpscope.folder / "x.safetensors")
    ulpscope("bitnet", "quantize", "x.safetensors", "-o", "q.safetensors", *options)
    result = files.load_file(ulpscope.folder / "q.safetensors")
    return result["x"], result["x_scale"]


def multiply(ulpscope, *arguments):
    ulpscope("bitnet", "multiply", *arguments, "-o", "y.safetensors")
    return files.load_file(ulpscope.folder / "y.safetensors")


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype)


def test_the_golden_product(ulpscope, shared_data):
    file = shared_data / "bitnet" / "w2a8_gemv.npz"
    golden = np.load(file)
    np.testing.assert_array_equal(run_on(ulpscope, "pack", "bitnet-w2a8", golden["w"]), golden["packed"])
    result = multiply(
        ulpscope, f"{file}:packed", f"{file}:a", "--input-scale", f"{file}:s_bf16", "--weight-scale", f"{file}:ws_bf16"
    )
    assert result["acc"].numpy().tobytes() == golden["acc"].tobytes()
    assert result["out"].view(torch.int16).numpy().tobytes() == golden["out_bf16"].tobytes()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_weights_are_quantised_group_by_group(ulpscope, dtype):
    weights = randn(48, 256, dtype=dtype)
    weights[32:40] *= 3
    weights[40:] = 0
    values, scales = quantize(ulpscope, weights, "--groups", "32,8,8")
    for part, found, scale in zip(weights.split(GROUPS), values.split(GROUPS), scales, strict=True):
        mean = part.abs().mean().clamp(min=1e-5)
        assert torch.equal(found, (part * (1 / mean)).round().clamp(-1, 1).to(torch.int8))
        assert scale == mean.bfloat16()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_activations_are_quantised_row_by_row(ulpscope, dtype):
    x = randn(2, 20, 128, dtype=dtype)
    x[0, 0] = 0
    x[0, 1, :5] = torch.tensor([127, 0.5, 1.5, 2.5, -2.5])
    values, scales = quantize(ulpscope, x, "--activations")
    s = torch.tensor(127, dtype=dtype) / x.abs().amax(-1, keepdim=True).clamp(min=1e-5)
    assert torch.equal(values, (x * s).round().clamp(-128, 127).to(torch.int8))
    assert torch.equal(scales, s.bfloat16())
    assert values[0, 1, :5].tolist() == [127, 0, 2, 2, -2]


@pytest.mark.parametrize(("options", "groups"), [([], [16, 16, 16]), (["--groups", "32,8,8"], GROUPS)])
def test_scale_groups_need_not_be_equal(ulpscope, options, groups):
    weights = ternary(48, 384)
    run_on(ulpscope, "pack", "bitnet-w2a8", weights)
    a, s = quantize(ulpscope, randn(5, 384), "--activations")
    result = multiply(ulpscope, "out.npy", "x.safetensors", "--weight-scale", "0.3,1.7,0.011,0", *options)
    sums = a.int() @ torch.from_numpy(weights).int().T
    row_scales = torch.tensor([0.3, 1.7, 0.011]).bfloat16().repeat_interleave(torch.tensor(groups))
    assert torch.equal(result["acc"], sums)
    assert torch.equal(result["out"], (sums.float() / s.float() * row_scales.float()).bfloat16())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x.npy", "--weight-scale", "1,2,3"], "3 scales cannot share 32 rows"),
        (["x.npy", "--weight-scale", "1,2", "--groups", "16,8"], "32 in all"),
        (["x.npy", "--weight-scale", "1", "--groups", "16,16"], "2 groups, but 1 weight scales"),
        (["x.npy", "--weight-scale", "1", "--input-scale", "1"], "whole numbers"),
        (["in.npy", "--weight-scale", "1"], "needs --input-scale"),
        (["in.npy", "--weight-scale", "1", "--input-scale", "1"], "32 rows of activations need as many scales"),
        (["short.npy", "--weight-scale", "1"], "are not a packed [N, 64/4]"),
        (["nan.npy", "--weight-scale", "1"], "row 0 of the activations holds nan"),
    ],
)
def test_mistakes_are_named(ulpscope, arguments, message):
    run_on(ulpscope, "pack", "bitnet-w2a8", ternary(32, 128))
    for name, x in {"x": np.full(128, 0.5), "short": np.ones(64), "nan": np.full(128, np.nan)}.items():
        np.save(ulpscope.folder / name, x)
    assert message in ulpscope.error("bitnet", "multiply", "out.npy", *arguments, "-o", "y.npz")
