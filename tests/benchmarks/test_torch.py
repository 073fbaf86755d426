"""Seeded samples of the two benchmarks that check PyTorch against its own traces."""

import random

import pytest
from support.harness import optional_module

torch = optional_module("torch")
for package in ("ulpscope", "expecttest", "transformers"):
    optional_module(package)
operators, models = optional_module("torch_operators"), optional_module("torch_models")


def test_pytorchs_own_samples_are_accepted_and_pass_in_f32():
    outcomes = list(operators.outcomes_of(random.Random(1).sample(operators.operators(), 120), count=1, seed=1))
    assert len(outcomes) > 400
    assert sum(outcome.verdict != "refused" for outcome in outcomes) >= 0.95 * len(outcomes)
    assert [each.case.id for each in outcomes if (each.case.precision, each.verdict) == ("f32", "differs")] == []


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("family", "backward"),
    [("llama", True), ("qwen3_moe", False), ("mamba", False), ("swin", False), ("whisper", False)],
)
def test_a_family_passes_with_every_module_recorded(family, backward, dtype):
    report = models.checked(family, dtype, seed=1, backward=backward)
    assert report.verdict == "rounding", report
