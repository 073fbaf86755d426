"""The quick subset of the scoreboard, held to the shares that the whole is meant to reach."""

import pytest
from support.harness import BUILD, hub_model, optional_module

for package in ("onnxruntime", "onnxscript", "torch", "transformers"):
    optional_module(package)

from scoreboard.cases import quick_plan  # noqa: E402
from scoreboard.runner import run  # noqa: E402
from scoreboard.subjects import MINILM  # noqa: E402
from scoreboard.tally import count  # noqa: E402

SEED = 1


@pytest.fixture(scope="module")
def outcomes():
    hub_model(MINILM, "config.json", "model.safetensors", "tokenizer.json")
    return list(run(quick_plan(SEED), SEED, BUILD / "ulpscope"))


def misses(outcomes):
    return "\n".join(f"{one.case.name}: {one.miss()}" for one in outcomes if one.miss())


def test_there_is_no_false_alarm_and_no_false_pass(outcomes):
    counts = count(outcomes)
    assert min(counts.correct_ports, counts.faulty_ports) >= 75
    wrong = (counts.errors, counts.false_alarms, counts.given_a_cause, counts.false_passes)
    assert wrong == (0, 0, 0, 0), misses(outcomes)


@pytest.mark.parametrize(
    ("density", "precisions", "share_located"),
    [("dense", ("f32", "f16", "bf16"), 0.97), ("layers", ("f32", "f16"), 0.9)],
)
def test_faults_are_located_and_correct_ports_are_decided(outcomes, density, precisions, share_located):
    group = [one for one in outcomes if one.case.density == density and one.case.port.precision in precisions]
    counts = count(group)
    assert counts.located >= share_located * counts.faulty_ports, misses(group)
    assert counts.undecided <= 0.05 * counts.correct_ports, misses(group)


def test_the_planted_cause_is_named(outcomes):
    counts = count(outcomes)
    assert counts.right_cause >= 0.85 * counts.causes_in_table, misses(outcomes)
    assert counts.wrong_cause == 0, misses(outcomes)
