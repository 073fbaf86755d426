"""Backward passes as references, and recorded gradients as stages."""

import copy

import pytest
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")
nn, functional = torch.nn, torch.nn.functional

torch.manual_seed(0)
X, DY = torch.randn(2, 37, 32).bfloat16().float()
DTYPES = [torch.float32, torch.float16, torch.bfloat16]


def rms_norm(x):
    return x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()


def by_grad(x, dy):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(rms_norm(x), x, dy)[0]


def by_backward(x, dy):
    x = x.detach().requires_grad_()
    rms_norm(x).backward(dy)
    return x.grad


def by_vjp(x, dy):
    return torch.func.vjp(rms_norm, x)[1](dy)[0]


def rms_norm_kernel(x, dy, projects=True):
    """The backward pass as it is written by hand, in f32 and rounded once."""
    wide, scale = x.float(), (x.float().pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()
    along = wide * scale**2 * (wide * dy).mean(-1, keepdim=True)
    return (scale * (dy - along * projects)).to(x.dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("reference", [by_grad, by_backward, by_vjp])
def test_a_reference_may_differentiate(reference, dtype):
    inputs = X.to(dtype), DY.to(dtype)
    us.assert_matches(rms_norm_kernel(*inputs), reference, inputs, dtype)
    assert us.check(reference, rms_norm_kernel(*inputs, projects=False), inputs, precision=dtype).verdict == "differs"


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_atomic_sums_may_come_in_any_order(dtype):
    def reference(index, dy):
        table = torch.zeros(3, 32, dtype=dy.dtype, requires_grad=True)
        return torch.autograd.grad(functional.embedding(index, table), table, dy)[0]

    def kernel(rows):
        total = torch.zeros(3, 32, dtype=dtype)
        for row in rows:
            total[index[row]] += DY[row].to(dtype)
        return total

    index = torch.arange(37) % 3
    us.assert_matches(kernel(torch.randperm(37)), reference, (index, DY.to(dtype)), dtype)
    assert us.check(reference, kernel(range(36)), (index, DY.to(dtype)), precision=dtype).verdict == "differs"


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_attention_may_be_recomputed_from_a_saved_log_sum_exp(dtype):
    def reference(q, k, v, dy):
        leaves = [x.detach().requires_grad_() for x in (q, k, v)]
        return torch.autograd.grad(functional.scaled_dot_product_attention(*leaves), leaves, dy)

    def kernel(q, k, v, dy, scale=32**-0.5):
        def rounded(x):
            return x.to(dtype).float()

        q, k, v, dy = (x.float() for x in (q, k, v, dy))
        scores = q @ k.mT * 32**-0.5
        p = (scores - scores.logsumexp(-1, keepdim=True)).exp()
        ds = rounded(p * (dy @ v.mT - (dy * rounded(rounded(p) @ v)).sum(-1, keepdim=True)))
        return tuple(x.to(dtype) for x in (ds @ k * scale, ds.mT @ q * scale, rounded(p).mT @ dy))

    inputs = tuple(torch.randn(4, 1, 2, 37, 32, generator=torch.Generator().manual_seed(1)).to(dtype))
    us.assert_matches(kernel(*inputs), reference, inputs, dtype)
    assert us.check(reference, kernel(*inputs, scale=0.2), inputs, precision=dtype).verdict == "differs"


def test_a_kink_is_a_choice():
    def reference(x, weight, dy):
        x = x.detach().requires_grad_()
        return torch.autograd.grad((x @ weight).relu(), x, dy)[0]

    generator = torch.Generator().manual_seed(2)
    x, weight, dy = (torch.randn(*shape, generator=generator) for shape in [(200, 32), (32, 64), (200, 64)])
    low = [each.bfloat16() for each in (x, weight, dy)]
    assert ((low[0] @ low[1] > 0) != (x @ weight > 0)).any()
    assert us.check(reference, reference(*low), (x, weight, dy), precision="bf16").verdict == "rounding"
    assert us.check(reference, low[2] @ low[1].T, (x, weight, dy), precision="bf16").verdict == "differs"


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_the_gradient_of_a_resize_has_the_error_of_its_sample_points(mode, tmp_path):
    def reference(dy, is_aligned=False):
        x = torch.zeros(1, 2, 301, 9, requires_grad=True)
        return torch.autograd.grad(functional.interpolate(x, (433, 7), mode=mode, align_corners=is_aligned), x, dy)[0]

    dy = torch.randn(1, 2, 433, 7, generator=torch.Generator().manual_seed(4))
    us.torch.export(reference, dy, tmp_path / "model.onnx")
    for model in reference, tmp_path / "model.onnx":
        us.assert_matches(reference(dy), model, dy, "f32")
        for wrong in reference(dy, is_aligned=True), reference(dy) * 1.001:
            assert us.check(model, wrong, dy, precision="f32").verdict == "differs"


def test_a_bias_gradient_that_is_summed_in_16_bits_is_named():
    dy, total = DY.bfloat16(), torch.zeros(32, dtype=torch.bfloat16)
    for row in dy:
        total += row
    assert [cause.kind for cause in us.check(lambda dy: dy.sum(0), total, dy, precision="bf16").stages[0].causes] == [
        "f16_accumulation"
    ]


class ForgetfulSiLU(nn.Module):
    """Its backward pass lacks the term that comes from the sigmoid's own slope."""

    def forward(self, x):
        return x * x.sigmoid().detach()


def network():
    torch.manual_seed(3)
    layers = nn.Linear(32, 48, bias=False), nn.BatchNorm1d(48), nn.SiLU(), nn.Linear(48, 32), nn.RMSNorm(32, eps=1e-6)
    return nn.Sequential(*layers).bfloat16().float()


def recorded(model, dtype):
    port = copy.deepcopy(model).to(dtype)
    with us.torch.record(port, gradients=True) as recording:
        port(X.to(dtype).requires_grad_()).backward(DY.to(dtype))
    return recording.stages


def test_record_has_the_gradient_of_each_result_parameter_and_input():
    model, x = network(), X.clone().requires_grad_()
    stages = recorded(model, torch.float32)
    hidden = model[:3](x)
    hidden.retain_grad()
    model[3:](hidden).backward(DY)
    expected = {"output": DY, "2": hidden.grad, "input": x.grad} | {
        name: x.grad for name, x in model.named_parameters()
    }
    torch.testing.assert_close({name: stages[f"{name}.grad"] for name in expected}, expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_backward_fault_is_located_as_a_forward_one_is(dtype):
    model, faulty = network(), network()
    faulty[2] = ForgetfulSiLU()
    report = us.check(model, recorded(model, dtype), X, precision=dtype)
    assert report.passed, report
    assert all(parameter.grad is None for parameter in model.parameters())
    with pytest.warns(us.Note, match="batch norm"):
        report = us.check(model, recorded(faulty, dtype), X, precision=dtype)
    assert [stage.name for stage in report.stages if stage.verdict == "differs"] == ["1.grad"], report


def test_gradients_need_that_of_an_output():
    stages = recorded(network(), torch.float32)
    del stages["output.grad"]
    with pytest.raises(us.Error, match=r'not "output\.grad"'):
        us.check(network(), stages, X, precision="f32")
