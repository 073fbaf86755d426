"""In a deep dump, the stage that matters is where the error jumps, which is seldom where it first fails."""

import pytest
from support.diffing import diff, gaussian, rounded


def chain(*errors):
    reference = {f"s{i}": gaussian(32, 64, seed=i) for i in range(len(errors))}
    port = {f"s{i}": reference[f"s{i}"] + error * gaussian(32, 64, seed=50 + i) for i, error in enumerate(errors)}
    return reference, {name: rounded(values, "f16") for name, values in port.items()}


def test_an_undecided_report_leads_with_the_jump(ulpscope):
    report = diff(ulpscope, *chain(0, 1e-3, 1.5e-3, 2e-3, 0.05, 0.06))
    assert (report["verdict"], report["jumps"]) == (
        "undecided",
        [{"stage": "s4", "factor": pytest.approx(25, rel=0.1)}],
    )
    text = ulpscope("diff", "reference.npz", "port.npz", status=3).stdout
    assert "\ns4 [32, 64]\n" in text
    assert "every earlier stage at s4" in text


def test_steady_growth_is_called_that(ulpscope):
    assert diff(ulpscope, *chain(0, 1e-3, 2e-3, 4e-3, 8e-3, 0.016))["jumps"] == []
    assert "grows by degrees" in ulpscope("diff", "reference.npz", "port.npz", status=3).stdout


def test_a_gross_error_is_traced_to_the_jump_that_it_grew_from(ulpscope):
    assert diff(ulpscope, *chain(0, 2e-3, 0.1, 0.2, 0.4))["first_difference"] == "s2"


def test_a_jump_that_could_be_a_change_of_precision_is_not_blamed(ulpscope):
    assert diff(ulpscope, *chain(0, 0.01, 0.012, 0.4))["first_difference"] == "s3"


def test_a_stage_with_a_pattern_of_its_own_stays_the_first_difference(ulpscope):
    reference, port = chain(0, 0.05, 0)
    port["s2"] *= 1.0625
    assert diff(ulpscope, reference, port)["first_difference"] == "s2"
