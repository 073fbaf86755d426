"""`check_kernel` on kernels that are written in PyTorch, each with a fault that the example input does not show."""

import json
import os
import random
import subprocess
import sys

import pytest
from support.harness import REPOSITORY, optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")
functional, nn = torch.nn.functional, torch.nn


def matrix(rows=8, columns=128):
    return (torch.rand(rows, columns).half(),)


def softmax(x):
    return x.softmax(-1)


def in_f32(function):
    return lambda *tensors: function(*(x.float() for x in tensors)).to(tensors[0].dtype)


def summary(report):
    return report.to_dict()["kernel"]


def causes(report):
    return [cause.kind for stage in report.stages for cause in stage.causes]


def replayed(report, kernel, reference, inputs):
    return eval(summary(report)["replay"], {"ulpscope": us, "kernel": kernel, "reference": reference, "inputs": inputs})


def layer_norm(x, weight, bias):
    return functional.layer_norm(x, weight.shape, weight, bias)


def norm_inputs(rows=8, columns=64):
    return torch.randn(rows, columns).bfloat16(), torch.ones(columns).bfloat16(), torch.zeros(columns).bfloat16()


def labelled(rows=8, classes=50):
    return torch.randn(rows, classes), torch.randint(classes, (rows,))


def masked(rows=8, columns=32):
    return torch.randn(rows, columns), torch.full((rows, columns), -torch.inf).triu(1)


def distributions(rows=8, columns=32):
    return torch.randn(rows, columns).log_softmax(-1), torch.randn(rows, columns).softmax(-1)


def divergence(log_q, p):
    return (p * (p.log() - log_q)).sum(-1)


@pytest.mark.parametrize(
    ("kernel", "reference", "inputs"),
    [
        (in_f32(softmax), softmax, matrix),
        (in_f32(layer_norm), layer_norm, norm_inputs),
        (lambda x, y: (x.logsumexp(-1) - x.gather(1, y[:, None])[:, 0]).mean(), functional.cross_entropy, labelled),
        (lambda x, mask: x.masked_fill(mask < 0, -1e30).softmax(-1), lambda x, mask: (x + mask).softmax(-1), masked),
        (lambda q, p: functional.kl_div(q, p, reduction="none").sum(-1), divergence, distributions),
        (lambda x: (x.float().log() / 2).exp().half(), torch.sqrt, lambda n=99: torch.rand(n).half() + 0.1),
        (lambda x: x.max(-1).values, lambda x: x.amax(-1), lambda rows=8, columns=50: torch.randn(rows, columns)),
    ],
    ids=["softmax", "layer_norm", "indices", "mask", "probabilities", "domain", "ties"],
)
def test_a_correct_kernel_passes(kernel, reference, inputs):
    has_gradient = inputs is not distributions
    report = us.check_kernel(kernel, reference, inputs, backward=has_gradient, budget=40)
    assert report.passed, report
    assert summary(report)["cases"] == 40


def naive_softmax(x):
    powers = x.float().exp()
    return (powers / powers.sum(-1, keepdim=True)).half()


def sum_of_whole_tiles(x):
    return x[:, : x.shape[1] // 64 * 64].sum(-1)


def ignoring_strides(x):
    return x.as_strided(x.shape, (x.shape[1], 1)) * 2


@pytest.mark.parametrize(
    ("kernel", "reference", "condition"),
    [
        (torch.clone, torch.relu, "the values are"),
        (naive_softmax, softmax, "the values are times 100"),
        (sum_of_whole_tiles, lambda x: x.sum(-1), "when `columns` is no multiple of 64"),
        (lambda x: x[:, :256].sum(-1), lambda x: x.sum(-1), "when `columns` is above 256"),
        (lambda x: x * (2 if len(x) == 8 else 3), lambda x: x * 2, "when `rows` is not 8"),
        (lambda x: x.amax(-1).clamp(min=0), lambda x: x.amax(-1), "the values are"),
        (ignoring_strides, lambda x: x * 2, "the tensors are sliced from larger ones"),
    ],
    ids=["signs", "scale", "tail", "limit", "one_size", "initial_value", "strides"],
)
def test_a_fault_that_the_example_hides_is_found_shrunk_and_replayed(kernel, reference, condition):
    assert us.check_kernel(kernel, reference, matrix, budget=1).passed
    report = us.check_kernel(kernel, reference, matrix)
    assert report.verdict == "differs"
    assert condition in summary(report)["condition"]
    again = replayed(report, kernel, reference, matrix)
    assert (again.verdict, summary(again)["cases"]) == ("differs", 1)


def test_a_nan_is_not_excused_by_the_error_that_large_values_cause():
    def kernel(x):
        powers = (x - x.amax(-1, keepdim=True).clamp(min=0)).exp()
        return powers / powers.sum(-1, keepdim=True)

    assert us.check_kernel(kernel, softmax, (torch.randn(8, 200),), budget=16).verdict == "differs"


def test_a_narrow_accumulator_is_found_at_a_length_far_beyond_the_example():
    def kernel(x):
        total = x.new_zeros(len(x))
        for tile in x.split(128, -1):
            total += tile.sum(-1)
        return total

    assert us.check_kernel(kernel, lambda x: x.sum(-1), matrix, shrink=False).verdict == "differs"


@pytest.mark.parametrize("seed", [0, 7])
def test_a_rounding_that_large_values_magnify_is_no_fault(seed):
    def kernel(x):
        scaled = x * 1.4426950408889634
        powers = (scaled - scaled.amax(-1, keepdim=True)).exp2()
        return powers / powers.sum(-1, keepdim=True)

    report = us.check_kernel(kernel, softmax, lambda m=8, n=64: torch.randn(m, n), seed=seed)
    assert report.passed, report


def test_a_size_that_is_cubed_stays_small():
    sizes = []

    def inputs(side=8):
        sizes.append(side)
        return torch.randn(1, 2, side, side, side)

    us.assert_kernel(torch.exp, torch.exp, inputs, budget=12)
    assert max(sizes) < 128


def test_a_gradient_that_is_zero_but_for_rounding_withholds_no_pass():
    def reference(x, bias):
        return (x + bias) - (x + bias).mean(0)

    report = us.check_kernel(reference, reference, (torch.randn(9, 20), torch.randn(20)), backward=True, budget=8)
    assert report.passed, report
    assert any(line.startswith("bias.grad") for line in summary(report)["left_out"])


def test_a_gradient_that_is_too_noisy_to_judge_withholds_the_pass():
    """Near 48 the step of bf16 is 1/4. That blurs the gradient of x, but is small beside the output."""

    def reference(x, y):
        return x * ((y + 48) - 48) + 8 * y

    def inputs():
        return torch.randn(8, 64).bfloat16(), torch.randn(8, 64).bfloat16()

    report = us.check_kernel(reference, reference, inputs, backward=True, budget=2)
    assert report.verdict == "undecided"
    assert {stage.name for stage in report.stages if stage.verdict == "undecided"} == {"x.grad"}


def test_a_parameter_without_a_partner_cannot_have_its_gradient_passed():
    with pytest.raises(us.Error, match=r"self\.weight"):
        us.check_kernel(lambda x: functional.layer_norm(x, (8,)), nn.LayerNorm(8), (torch.randn(4, 8),), backward=True)


def test_the_smallest_case_and_the_cause_are_given():
    report = us.check_kernel(lambda x: x[:, :256].sum(-1), lambda x: x.sum(-1), matrix)
    assert summary(report)["smallest_failure"] == "rows=1, columns=257"
    assert "activation_missing" in causes(us.check_kernel(torch.clone, torch.relu, matrix))


def test_examples_are_tried_at_other_sizes_unless_something_depends_on_them():
    assert not us.check_kernel(sum_of_whole_tiles, lambda x: x.sum(-1), matrix())
    report = us.check_kernel(lambda x, n: x.view(-1, n).sum(-1), lambda x, n: x.sum(-1), (torch.rand(3, 20), 20))
    assert report.passed, report
    assert not any("shape[1]" in line for line in summary(report)["covered"])
    report = us.check_kernel(functional.cross_entropy, functional.cross_entropy, labelled(), budget=8)
    assert any("other sizes" in line for line in summary(report)["left_out"])


def test_ones_and_zeros_get_fresh_values():
    assert not us.check_kernel(lambda x, weight, bias: layer_norm(x, weight, None), layer_norm, norm_inputs)
    assert us.check_kernel(lambda x, w, b: layer_norm(x, w, None), layer_norm, norm_inputs, keep="bias", budget=12)


class Norm(nn.Module):
    def __init__(self, uses_gain):
        super().__init__()
        self.gamma, self.beta, self.uses_gain = nn.Parameter(torch.ones(32)), nn.Parameter(torch.zeros(32)), uses_gain

    def forward(self, x):
        return functional.layer_norm(x, (32,)) * (self.gamma if self.uses_gain else 1) + self.beta


def test_the_parameters_of_modules_are_paired_refreshed_and_restored():
    right = Norm(uses_gain=True)
    report = us.check_kernel(right, nn.LayerNorm(32), (torch.randn(8, 32),), backward=True)
    assert report.passed, report
    assert "self.weight.grad" in {stage.name for stage in report.stages}
    assert right.gamma.tolist() == [1] * 32
    assert right.gamma.grad is None
    assert not us.check_kernel(Norm(uses_gain=False), nn.LayerNorm(32), (torch.randn(8, 32),))


def test_running_statistics_are_results_too():
    inputs = (torch.randn(16, 6),)
    reference = nn.BatchNorm1d(6)
    assert us.check_kernel(nn.BatchNorm1d(6), reference, inputs, budget=12)
    assert not us.check_kernel(nn.BatchNorm1d(6, momentum=0.2), reference, inputs, budget=12)
    assert reference.running_mean.tolist() == [0] * 6


def remembering(key):
    cache = {}
    return lambda x: cache.setdefault(key(x), x * 2).clone()


def with_one_buffer():
    buffers = {}
    return lambda x: torch.mul(x, 2, out=buffers.setdefault(x.shape, torch.zeros_like(x)))


def leaving_the_last_row(x):
    y = torch.empty_like(x)
    y[:-1] = 2 * x[:-1]
    return y


def wrong_every_other_time():
    calls = []
    return lambda x: calls.append(0) or x * (2 + (len(calls) % 2 == 0))


@pytest.mark.parametrize(
    ("kernel", "kind"),
    [
        (lambda x: (x * 2).squeeze(), "wrong_shape"),
        (lambda x: x.float() * 2, "wrong_type"),
        (lambda x: (x * 2, x), "result_extra"),
        (lambda x: None, "result_missing"),
        (lambda x: x.mul_(2), "input_changed"),
        (remembering(lambda x: x.shape), "result_remembered"),
        (remembering(lambda x: (x.data_ptr(), x.shape, x.stride())), "result_remembered"),
        (with_one_buffer(), "result_overwritten"),
        (leaving_the_last_row, "unwritten_memory"),
        (wrong_every_other_time(), "not_repeatable"),
    ],
)
def test_the_contract(kernel, kind):
    report = us.check_kernel(kernel, lambda x: x * 2, matrix)
    assert (report.verdict, report.fault and report.fault.kind) == ("differs", kind), report


def test_an_argument_may_change_if_the_reference_changes_it_or_the_user_says_so():
    def scale_into(x, out):
        out.copy_(x * 2)

    def inputs(n=40):
        return torch.randn(n), torch.empty(n)

    assert us.check_kernel(scale_into, scale_into, inputs, budget=12)
    assert not us.check_kernel(lambda x, out: None, scale_into, inputs, budget=12)
    assert us.check_kernel(lambda x: x.mul_(2), lambda x: x * 2, matrix, overwrites=True, budget=12)


def test_a_lower_precision_is_named():
    report = us.check_kernel(lambda x: softmax(x.half()).float(), softmax, (torch.randn(8, 64),))
    assert "lower_precision" in causes(report)


def test_f32_with_16_bit_tensors_means_that_only_results_are_rounded():
    def reference(x):
        return (x + 1).square() - 1

    assert us.check_kernel(reference, reference, matrix, budget=12).to_dict()["next_step"] is None
    assert 'precision="f32"' in us.check_kernel(in_f32(reference), reference, matrix, budget=12).to_dict()["next_step"]
    assert us.check_kernel(reference, reference, matrix, budget=12)
    assert us.check_kernel(in_f32(reference), reference, matrix, precision="f32", budget=12)
    assert not us.check_kernel(reference, reference, matrix, precision="f32", budget=12)


def doubling(backward):
    class Doubling(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return x * 2

        @staticmethod
        def backward(_, gradient):
            return backward(gradient)

    return Doubling.apply


@pytest.mark.parametrize(
    "kernel",
    [doubling(ignoring_strides), doubling(lambda g: g.mul_(2)), doubling(lambda g: None), lambda x: x.detach() * 2],
    ids=["strides", "in_place", "none", "detached"],
)
def test_a_faulty_backward_pass(kernel):
    assert us.check_kernel(kernel, lambda x: x * 2, matrix, budget=12)
    assert us.check_kernel(kernel, lambda x: x * 2, matrix, backward=True).verdict == "differs"


def test_refusals_are_listed_and_cost_no_cases():
    def kernel(x):
        assert x.is_contiguous()
        if x.shape[1] % 8:
            raise ValueError("columns must be a multiple of 8")
        return x * 2

    report = us.check_kernel(kernel, lambda x: x * 2, matrix, supports=lambda x: len(x) > 1)
    assert report.passed
    assert summary(report)["cases"] == 64
    left_out = "\n".join(summary(report)["left_out"])
    for words in ("columns = 1, 2, 3", "multiple of 8", "transposed", "rows = 1: not supported"):
        assert words in left_out
    with pytest.raises(ValueError, match="multiple of 8"):
        us.check_kernel(kernel, lambda x: x * 2, lambda columns=9: torch.rand(2, columns))


def ramp():
    return torch.linspace(-1, 1, 64)


def twice_if_normalised(x):
    if x.max() < 1:
        raise ValueError("the peak must be 1")
    return x * 2


def test_an_exception_of_the_reference_on_scaled_values_is_not_blamed_on_the_kernel():
    report = us.check_kernel(lambda x: x * 2, twice_if_normalised, ramp, budget=2)
    left_out = "\n".join(summary(report)["left_out"])
    assert "refused by `inputs` or the reference (ValueError: the peak must be 1)" in left_out
    assert "refused by the kernel" not in left_out
    with pytest.raises(ValueError, match="the peak must be 1"):
        us.check_kernel(lambda x: x * 2, twice_if_normalised, ramp, case={"after": "another"})


def test_a_marginal_failure_stands_if_no_other_draw_passes():
    wrong = []

    def kernel(x):
        if len(x) == 8:
            return x * 3
        wrong.append(x.clone())
        if not torch.equal(x, wrong[0]):
            raise ValueError("no other draw is accepted")
        return (x.float() * 3.003).half()

    report = us.check_kernel(kernel, lambda x: x * 3, matrix, budget=6, shrink=False, no_causes=True)
    assert report.verdict == "differs"
    assert not torch.equal(wrong[-1], wrong[0]), "the failure was too plain to be drawn again"


def test_an_illegal_access_on_a_device_is_no_refusal():
    def kernel(x):
        if len(x) != 8:
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        return x * 2

    assert us.check_kernel(kernel, lambda x: x * 2, matrix).fault.kind == "device_fault"


def test_nans_are_tried_only_on_request():
    def kernel(x):
        return torch.where(x > 0, x, 0)

    assert us.check_kernel(kernel, torch.relu, matrix, budget=20)
    assert "NaN" in summary(us.check_kernel(kernel, torch.relu, matrix, non_finite=True))["condition"]


def test_a_constant_result_is_no_pass():
    assert us.check_kernel(torch.zeros_like, lambda x: x * 0, matrix, budget=8).verdict == "undecided"


def test_pooled_cases_show_what_no_single_one_does():
    def inputs(n=64):
        return torch.randn(n).bfloat16()

    def loss(x):
        return x.square().mean()

    assert us.check_kernel(in_f32(loss), loss, inputs)
    report = us.check_kernel(lambda x: (loss(x.float()) * 1.005).bfloat16(), loss, inputs, no_causes=True)
    assert "taken together" in summary(report)["condition"]
    assert replayed(report, lambda x: (loss(x.float()) * 1.005).bfloat16(), loss, inputs).verdict == "differs"


def test_it_repeats_and_leaves_the_generators_alone():
    def states():
        return torch.get_rng_state().tolist(), random.getstate(), torch.are_deterministic_algorithms_enabled()

    before = states()
    first, second, other = (us.check_kernel(softmax, softmax, matrix, seed=seed, budget=9) for seed in (1, 1, 2))
    assert first.to_dict() == second.to_dict() != other.to_dict()
    assert states() == before


@pytest.mark.parametrize(
    ("inputs", "options", "error", "words"),
    [
        (lambda n: torch.rand(n), {}, us.Error, "give n a default"),
        (matrix, {"keep": "y"}, us.Error, 'no tensor "y"'),
        (matrix, {"case": {"sizes": {"n": 1}}}, us.Error, "no case of these inputs"),
        (matrix, {"supports": lambda x: False}, us.Error, "default inputs"),
        (matrix, {"budget": 0}, us.Error, "budget"),
        (matrix, {"rtol": 1}, TypeError, "no option rtol"),
    ],
)
def test_bad_arguments(inputs, options, error, words):
    with pytest.raises(error, match=words):
        us.check_kernel(softmax, softmax, inputs, **options)


def test_reports_are_written(tmp_path):
    files = {"html": tmp_path / "report.html", "junit": tmp_path / "report.xml"}
    us.check_kernel(naive_softmax, softmax, matrix, **files)
    assert all("check_kernel(kernel" in path.read_text() for path in files.values())
    us.check_kernel(softmax, softmax, matrix, budget=4, html=files["html"])
    assert "<tr><td>cases</td><td>4</td></tr>" in files["html"].read_text()
    assert "<tr><td>results</td><td>output</td></tr>" in files["html"].read_text()


@pytest.mark.parametrize("workers", [0, 2])
def test_under_pytest(tmp_path, workers):
    (tmp_path / "test_own.py").write_text(
        "import torch, ulpscope\n"
        "def test_right(): ulpscope.assert_kernel(torch.exp, torch.exp, (torch.rand(40),), budget=5)\n"
        "def test_wrong(): ulpscope.assert_kernel(torch.clone, torch.relu, (torch.rand(40),))\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "_ulpscope_pytest", "-n", str(workers), "-p", "no:cacheprovider"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    assert "of the signal in 5 cases  test_own.py::test_right (exp)" in printed
    assert "Replay: ulpscope.check_kernel(" in printed
    assert "_kernel/" not in printed


@pytest.mark.parametrize(("change", "verdict"), [(("", ""), "rounding"), (("torch.relu(", "("), "differs")])
def test_the_example_judges_a_candidate(tmp_path, change, verdict):
    example = REPOSITORY / "examples/kernel-benchmark"
    task = (example / "task.py").read_text()
    (tmp_path / "candidate.py").write_text(task.replace("class Model", "class ModelNew").replace(*change))
    command = [sys.executable, example / "judge.py", example / "task.py", tmp_path / "candidate.py"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (json.loads(result.stdout)["verdict"], result.returncode) == (verdict, int(verdict == "differs"))
