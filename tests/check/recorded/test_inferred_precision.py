"""With no rule, only plain rounding passes."""

import numpy as np
import pytest
from support.diffing import diff, diff_stage, gaussian, kinds, rounded

REFERENCE = gaussian(64, 128)
NOISE = gaussian(64, 128, seed=1)


@pytest.mark.parametrize("precision", ["f16", "bf16", "e4m3"])
def test_a_widened_port_passes_and_the_guess_is_shown(ulpscope, precision):
    report = diff(ulpscope, REFERENCE, rounded(REFERENCE, precision))
    assert (report["verdict"], report["stages"][0]["precision"]) == ("rounding", precision)
    assert precision in report["guesses"][0]


def test_a_port_that_is_off_the_grid_does_not_pass_as_bf16(ulpscope):
    report = diff(ulpscope, REFERENCE, REFERENCE + NOISE / 500)
    assert (report["verdict"], report["first_difference"]) == ("undecided", None)
    assert "consistent with bf16, not with f32" in report["stages"][0]["notes"][0]
    assert "--baseline" in report["next_step"]


def test_one_value_off_the_grid_is_enough(ulpscope):
    port = rounded(REFERENCE, "bf16")
    port[40, 77] = REFERENCE[40, 77]
    assert diff(ulpscope, REFERENCE, port)["verdict"] == "undecided"


def test_a_coarse_reference_does_not_excuse_the_port(ulpscope):
    report = diff(ulpscope, rounded(REFERENCE, "bf16"), REFERENCE)
    assert report["verdict"] == "undecided"
    assert "reference holds only bf16" in report["next_step"]


def test_an_f64_port_is_held_to_the_precision_of_its_reference(ulpscope):
    exact = REFERENCE / np.float64(3)
    assert diff(ulpscope, exact.astype(np.float32), exact)["verdict"] == "rounding"
    assert diff(ulpscope, exact, exact + NOISE * 1e-8)["verdict"] == "undecided"


@pytest.mark.parametrize(
    ("size", "verdict"), [(1e-6, "rounding"), (1e-5, "undecided"), (0.1, "undecided"), (1, "differs")]
)
def test_noise_is_judged_by_its_size(ulpscope, size, verdict):
    assert diff(ulpscope, REFERENCE, REFERENCE + NOISE * size)["verdict"] == verdict


@pytest.mark.parametrize(
    ("values", "step"),
    [
        (np.arange(256), 1),
        (np.arange(256) / 4, 0.25),
        (np.arange(200) + 1_000_000, 1),
        (np.ones(100), 0.125),
        (np.array([0.5]), 2**-9),
    ],
)
def test_round_numbers_are_no_evidence_of_a_narrow_format(ulpscope, values, step):
    reference = values.astype(np.float32)
    port = reference.copy()
    port[-1] -= step
    assert diff(ulpscope, reference, port)["verdict"] in ("differs", "undecided")


@pytest.mark.parametrize("large", ["mask", "channel", "row"])
def test_large_values_do_not_hide_errors_in_the_rest(ulpscope, large):
    reference = REFERENCE.copy()
    if large == "mask":
        reference[np.triu_indices(64, 1, 128)] = -1e9
    else:
        reference[np.s_[:, 5] if large == "channel" else 5] *= 1e4
    assert diff(ulpscope, reference, rounded(reference, "bf16"))["verdict"] == "rounding"
    assert diff(ulpscope, reference, rounded(reference + NOISE / 20, "bf16"))["verdict"] in ("differs", "undecided")


@pytest.mark.parametrize("wrong", [np.s_[:5000], np.s_[-5000:]])
def test_a_small_field_is_held_to_its_own_size_all_along_a_wide_table(ulpscope, wrong):
    boxes_and_scores = gaussian(5, 40000) * np.array([[300], [300], [300], [300], [0.1]], np.float32)
    port = boxes_and_scores.copy()
    assert diff(ulpscope, boxes_and_scores, rounded(port, "bf16"))["verdict"] == "rounding"
    port[4, wrong] *= 1.2
    stage = diff_stage(ulpscope, boxes_and_scores, rounded(port, "bf16"))
    assert stage["verdict"] == "undecided"
    assert any("Row 4 is small" in note for note in stage["notes"])


def test_a_small_error_in_one_head_does_not_pass(ulpscope):
    port = gaussian(12, 32, 32)
    reference = port.copy()
    port[7] *= 1.03
    stage = diff_stage(ulpscope, reference, rounded(port, "bf16"))
    assert (stage["verdict"], kinds(stage)) == ("undecided", ["range"])


def test_the_bound_that_a_pass_prints_is_true(ulpscope):
    bound = diff_stage(ulpscope, REFERENCE, rounded(REFERENCE, "f16"))["noise"]["ruled_out"]
    assert diff(ulpscope, REFERENCE, rounded(REFERENCE + bound * NOISE, "f16"))["verdict"] != "rounding"


@pytest.mark.parametrize(("size", "verdict"), [(1e-7, "undecided"), (1, "differs")])
def test_a_reference_of_zeros_passes_nothing_else(ulpscope, size, verdict):
    assert diff(ulpscope, 0 * REFERENCE, size * NOISE)["verdict"] == verdict


def test_integers_must_be_equal(ulpscope):
    tokens = np.arange(100, 400)
    assert diff(ulpscope, tokens, tokens.astype(np.float32))["verdict"] == "identical"
    assert diff(ulpscope, tokens.astype(np.float32), tokens + (tokens == 333))["verdict"] == "differs"


def test_pixels_may_be_rounded_but_not_truncated(ulpscope):
    image = np.clip(REFERENCE * 40 + 128, 0, 255)
    assert diff(ulpscope, image, np.rint(image).astype(np.uint8))["verdict"] == "rounding"
    assert kinds(diff_stage(ulpscope, image, image.astype(np.uint8))) == ["truncation"]


@pytest.mark.parametrize("style", ["%.4f", "%f", "%g", "%.3e"])
@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_printing_is_one_more_rounding_and_no_more(ulpscope, style, precision):
    np.savetxt(ulpscope.folder / "good.txt", rounded(REFERENCE * 10, precision), style)
    np.savetxt(ulpscope.folder / "bad.txt", rounded(REFERENCE * 10.1, precision), style)
    assert diff(ulpscope, REFERENCE * 10, "good.txt")["verdict"] == "rounding"
    assert kinds(diff_stage(ulpscope, REFERENCE * 10, "bad.txt")) == ["gain"]


def test_an_f32_printed_in_full_is_identical(ulpscope):
    np.savetxt(ulpscope.folder / "port.txt", REFERENCE.ravel(), "%.9g")
    assert diff(ulpscope, REFERENCE, "port.txt", "--exact")["verdict"] == "identical"


def test_a_few_printed_digits_excuse_nothing(ulpscope):
    np.savetxt(ulpscope.folder / "port.txt", REFERENCE, "%.1f")
    assert diff(ulpscope, REFERENCE, "port.txt")["verdict"] == "undecided"
