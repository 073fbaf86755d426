"""The scoreboard of random programs: that its truth is true, that it counts right, and its quick subset."""

import subprocess
from dataclasses import replace
from random import Random

import pytest
from support.harness import BUILD, optional_module

for package in ("onnxruntime", "safetensors", "torch", "transformers"):
    optional_module(package)

import numpy as np  # noqa: E402
import onnx  # noqa: E402
import torch  # noqa: E402
from onnx.reference import ReferenceEvaluator  # noqa: E402
from scoreboard.judges import Answer, Report  # noqa: E402
from scoreboard.programs.cases import QUICK_PROGRAMS, Case, labels, plan  # noqa: E402
from scoreboard.programs.grammar import EXPERTS_LAYER, RULES  # noqa: E402
from scoreboard.programs.kernels import STYLES  # noqa: E402
from scoreboard.programs.outcomes import Outcome  # noqa: E402
from scoreboard.programs.program import Fault, assemble, draw_program  # noqa: E402
from scoreboard.programs.runner import Board  # noqa: E402
from scoreboard.programs.step import Draw  # noqa: E402
from scoreboard.programs.tally import Counts, count, tables  # noqa: E402
from scoreboard.programs.truth import Ports, Truth, relative_error  # noqa: E402

SEED = 1
BY_NAME = {rule.name: rule for rule in (*RULES, *EXPERTS_LAYER)}


def program_of(*names, variant=0):
    draw = Draw(Random(f"{SEED} {variant}"), (17, 24), on_grid=False)
    return assemble("test", [BY_NAME[name] for name in names], draw)


def evaluate_in_f64(program):
    """Runs the ONNX file in ONNX's own evaluator, with every float widened."""

    def widen(array):
        return array.astype(np.float64) if array.dtype == np.float32 else array

    model = program.reference()
    onnx.checker.check_model(model, full_check=True)
    for constant in model.graph.initializer:
        constant.CopyFrom(onnx.numpy_helper.from_array(widen(onnx.numpy_helper.to_array(constant)), constant.name))
    for node in model.graph.node:
        # The evaluator has no unsorted TopK, and the sorted order is one of those that it allows.
        if node.op_type == "TopK":
            del node.attribute[:]
    names, inputs = program.dumped("inner"), {name: widen(x.numpy()) for name, x in program.inputs.items()}
    return dict(zip(names, map(torch.tensor, ReferenceEvaluator(model).run(names, inputs)), strict=True))


def assert_same_values(program, values, tolerance):
    for name, exact in program.run().items():
        value = values[name]
        if program.steps[-1].unordered:
            value, exact = value.sort().values, exact.sort().values
        assert value.shape == exact.shape, name
        assert relative_error(value, exact) <= tolerance, name


@pytest.mark.parametrize("name", BY_NAME)
def test_the_reference_and_every_correct_port_of_a_step_are_the_same_function(name):
    # Several draws reach the several forms that a step's graph can take.
    for variant in range(6):
        program = program_of(name, variant=variant)
        # ONNX's evaluator computes a few operators, such as Erf, in f32.
        assert_same_values(program, evaluate_in_f64(program), 1e-6)
        for style in STYLES.values():
            assert_same_values(program, program.run(style), 1e-9)


@pytest.mark.parametrize("name", BY_NAME)
def test_every_fault_of_a_step_changes_its_exact_result(name):
    programs = [program_of(name, variant=variant) for variant in range(3)]
    for fault in programs[0].own_faults:
        runs = [(program.run(fault=fault), program.run()) for program in programs]
        assert any(not faulty[key].equal(exact[key]) for faulty, exact in runs for key in exact), fault


def test_the_references_of_whole_programs_agree_with_pytorch():
    for label in labels(QUICK_PROGRAMS):
        program = draw_program(SEED, label)
        assert_same_values(program, evaluate_in_f64(program), 1e-5)


def test_a_case_is_made_again_from_its_id_alone(tmp_path):
    together = Board(SEED, BUILD / "ulpscope", keep=tmp_path / "together")
    last = [one for one in together.run(["p3", "p4"]) if isinstance(one, Outcome)][-1]
    alone = replace(together, globs=[last.case.name], keep=tmp_path / "alone")
    assert list(alone.run(["p3", "p4"])) == [last]
    for file in ("model.onnx", "inputs.safetensors", "port.safetensors"):
        assert len({(board.keep / last.case.name / file).read_bytes() for board in (together, alone)}) == 1
    script = subprocess.run(["sh", alone.keep / last.case.name / "check.sh"], capture_output=True, check=False)
    assert script.returncode == {"pass": 0, "differs": 1, "undecided": 3}[last.verdict]


def verdict_of(seed, label, case):
    (outcome,) = Board(seed, BUILD / "ulpscope", [f"{label}-*/{case}"], None).run([label], 1)
    return outcome.verdict


def test_one_code_that_a_port_turns_as_another_epsilon_would_is_no_fault():
    """A larger epsilon turns one code of this program's quantiser, and the correct port turns the same one."""
    assert verdict_of(5, "p558", "reordered/f16/correct/output") == "pass"


@pytest.mark.parametrize(("seed", "label", "kernels"), [(11, "p196", "reordered"), (12, "p1029", "eager")])
def test_codes_that_were_fitted_to_a_small_stage_are_not_held_against_the_port(seed, label, kernels):
    """The few largest values after a hidden quantiser and a norm are matched best by turning many codes."""
    assert verdict_of(seed, label, f"{kernels}/f16/correct/output") != "differs"


def test_a_row_whose_scores_a_mask_erases_in_f32_is_no_evidence_of_another_mask():
    assert verdict_of(12, "p828", "fused/bf16/correct/output") != "differs"


def test_a_hidden_code_may_change_the_members_of_an_unsorted_top_k():
    assert verdict_of(11, "p1290", "eager/bf16/correct/output") != "differs"


def test_garbage_in_the_codes_of_ill_conditioned_rows_withholds_the_pass():
    assert verdict_of(11, "p896", "fused/bf16/1_garbage_in_last_rows/output") == "undecided"


def test_ids_are_unique():
    names = [case.name for label in labels(QUICK_PROGRAMS) for case in plan(SEED, draw_program(SEED, label))]
    assert len(set(names)) == len(names)


@pytest.mark.parametrize(
    ("precision", "fault", "role", "separated"),
    [
        ("f32", None, "correct", False),
        ("f32", Fault(0, "gain_100_ppm"), "plain", True),
        ("bf16", Fault(0, "gain_3000_ppm"), "other", False),
        ("bf16", Fault(0, "gain_10_percent"), "plain", True),
    ],
)
def test_a_mutant_is_plain_if_it_stands_out_from_the_rounding_of_its_format(precision, fault, role, separated):
    _, truth = Ports(program_of("gate")).examine(Case("test", "fused", precision, fault, "output"))
    assert (truth.role, truth.separated) == (role, separated)


def test_a_fault_that_a_later_step_undoes_counts_only_where_it_is_dumped():
    ports = Ports(program_of("linear", "rms_norm"))
    case = Case("test", "fused", "bf16", Fault(0, "gain_10_percent"), "output")
    assert ports.examine(case) == "the fault does not reach the dump"
    assert ports.examine(replace(case, dump="steps"))[1].role == "other"


def test_a_port_that_overflows_is_left_out():
    program = program_of("gate")
    program.inputs["x"][0, 0] = 1e5
    assert Ports(program).examine(Case("test", "eager", "f16", None, "output")) == "the correct port overflows"


def test_each_answer_is_counted_under_the_role_of_its_port():
    def outcome(role, verdict, separated=False, **more):
        case = Case("test", "eager", "f32", None, "output")
        return Outcome(case, {"mask"}, Truth(role, 0.0, 0.0, separated), verdict, **more)

    harmless = [outcome("correct", "pass"), outcome("plain", "differs", separated=True), outcome("other", "pass")]
    harmless += [outcome("other", "undecided")]
    lacking = [outcome("correct", "undecided"), outcome("plain", "undecided"), outcome("other", "pass", separated=True)]
    lacking += [outcome("correct", "pass", stages_above_bound=("y",))]
    wrong = [outcome("correct", "differs", causes=("gain",)), outcome("plain", "pass"), outcome("other", "error")]
    assert count(harmless + lacking + wrong) == Counts(
        correct_ports=4,
        false_alarms=1,
        undecided=1,
        given_a_cause=1,
        plain_mutants=3,
        plain_passed=1,
        plain_undecided=1,
        other_mutants=4,
        other_passed=2,
        other_undecided=1,
        above_bound=1,
        weaker_than_assert_close=1,
        errors=1,
    )
    assert not any(one.miss() for one in harmless)
    assert all(one.miss() for one in lacking + wrong)
    assert not count(harmless + lacking).failed()
    assert all(count([one]).failed() for one in wrong)
    assert [table.splitlines()[2].split()[1] for table in tables(wrong)] == ["f32", "output", "mask"]


def test_only_a_pass_can_be_above_its_bound():
    stages = {
        "below": {"relative_rms": 0.1, "noise": {"ruled_out": 0.2}},
        "above": {"relative_rms": 0.3, "noise": {"ruled_out": 0.2}},
        "infinite": {"relative_rms": "inf", "noise": {"ruled_out": 0.2}},
        "unbounded": {"relative_rms": 0.3, "noise": {"ruled_out": None}},
        "exact": {"relative_rms": 0.0, "noise": None},
    }
    assert Report(Answer("pass"), stages).stages_above_bound() == ["above", "infinite"]
    assert Report(Answer("differs", "exact"), stages).stages_above_bound() == []


def test_no_correct_port_differs_and_no_plain_mutant_passes():
    results = Board(SEED, BUILD / "ulpscope").run(labels(QUICK_PROGRAMS))
    outcomes = [one for one in results if isinstance(one, Outcome)]
    counts = count(outcomes)
    assert min(counts.correct_ports, counts.plain_mutants) >= 100
    assert not counts.failed(), "\n".join(f"{one.case.name}: {one.miss()}" for one in outcomes if one.miss())
