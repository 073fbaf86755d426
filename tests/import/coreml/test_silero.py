"""Four real packages of Silero's voice detector, and two outputs that were recorded with Apple's runtime."""

import numpy as np
import pytest

UNIFIED = "silero-vad-unified-v6.0.0"
RECORDED_ON_APPLE = [0.04193115234375, 0.01461029052734375]


@pytest.fixture
def on_silence(ulpscope, shared_data):
    """The probabilities of two chunks, with the state carried over."""

    def run(package, precision):
        state = dict.fromkeys(("hidden_state", "cell_state"), np.zeros((1, 128), np.float32))
        probabilities = []
        for _ in range(2):
            np.savez(ulpscope.folder / "in.npz", audio_input=np.zeros((1, 576), np.float32), **state)
            path = shared_data / f"coreml/{package}.mlpackage"
            ulpscope("run", path, "--inputs", "in.npz", "--precision", precision, "-o", "out.npz")
            with np.load(ulpscope.folder / "out.npz") as results:
                state = {name: results[f"new_{name}"] for name in state}
                probabilities.append(results["vad_output"].item())
        return probabilities

    return run


# These values are from an independent evaluator in NumPy.
@pytest.mark.parametrize(
    ("package", "expected"),
    [
        (UNIFIED, [0.041147002, 0.014811970]),
        ("unified_int8", [0.039015462, 0.014626434]),
        ("unified_palette_6bit", [0.036970969, 0.010074679]),
        ("unified_pruned_int8", [0.040465463, 0.014339725]),
    ],
)
def test_with_no_rounding(on_silence, package, expected):
    assert on_silence(package, "f64") == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("precision", "expected"),
    [("declared", [0.0411376953125, 0.01483917236328125]), ("accumulate=f16", [0.04193115234375, 0.014617919921875])],
)
def test_rounded_results_are_exact_and_near_apples(on_silence, precision, expected):
    probabilities = on_silence(UNIFIED, precision)
    assert probabilities == expected
    assert probabilities == pytest.approx(RECORDED_ON_APPLE, abs=1e-3)
