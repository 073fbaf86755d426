"""What nvcc emits, optimised and for a debugger, for the language and for the toolkit's headers."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.cuda_cases import custom_case, kernel_pass

KERNELS = Path(__file__).parent / "kernels"
BLOCKS, THREADS = 3, 128
X = np.random.default_rng(0).integers(0, 1000, (BLOCKS, THREADS), np.int32)

pytestmark = pytest.mark.parametrize("flag", ["-O3", "-G"], scope="session")


@pytest.fixture(scope="session")
def compiled(tmp_path_factory, flag, nvcc):
    folder = tmp_path_factory.mktemp("compiled")

    def compile_once(name):
        if not (ptx := folder / f"{name}.ptx").exists():
            subprocess.run(["nvcc", "-ptx", "-arch=sm_80", flag, "-o", ptx, KERNELS / f"{name}.cu"], check=True)
        return ptx

    return compile_once


def launch(ulpscope, source, entry, x, y, *options, status=0):
    passes = [kernel_pass(entry, BLOCKS, THREADS, "x", "y")]
    case = custom_case(ulpscope.folder, source, {"x": x}, {"y": y}, passes)
    return ulpscope("run", case.launch, "--inputs", case.inputs, "-o", "y.npy", *options, status=status)


def test_the_language_gives_what_it_gives_on_the_host(ulpscope, compiled, tmp_path):
    subprocess.run(
        ["c++", "-shared", "-fPIC", "-xc++", KERNELS / "language.cu", "-o", tmp_path / "host.so"], check=True
    )
    x = np.random.default_rng(0).integers(0, 2**32, BLOCKS * THREADS, np.uint32)
    expected = np.zeros((len(x), 12), np.uint32)
    host = ctypes.CDLL(tmp_path / "host.so").language
    for i in range(len(x)):
        host(x.ctypes, expected.ctypes, i)
    launch(ulpscope, compiled("language"), "language", x, expected)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected)


def spread(values):
    return np.repeat(values, X.size // values.size)


WARPS = X.reshape(-1, 32)
TEAMWORK = {
    "sum_of_64": spread(X.reshape(-1, 64).sum(1)),
    "scan_of_odd_lanes": np.where(WARPS % 2 == 1, np.cumsum(WARPS * (WARPS % 2), 1), WARPS),
    "reverse_grid": X[::-1, ::-1],
    "reverse_by_group_copy": X[:, ::-1],
    "reverse_by_barrier": X[:, ::-1],
    "sum_by_pipeline": np.tile(X.sum(0)[::-1], BLOCKS),
    "running_sum_of_blocks": X.cumsum(0),
    "sum_under_a_lock": spread(X.sum(1)),
    "maximum_by_exchange": spread(X.max(1)),
}


@pytest.mark.parametrize("entry", TEAMWORK)
def test_threads_work_together_and_raise_no_fault(ulpscope, compiled, entry):
    launch(ulpscope, compiled("teamwork"), entry, X, X)
    np.testing.assert_array_equal(np.load(ulpscope.folder / "y.npy"), TEAMWORK[entry].reshape(X.shape))


def test_printf_goes_to_standard_error_in_the_order_of_the_threads(ulpscope, compiled):
    lines = [f"{i:3d}|ab   |{i / 8:.2f}|10000000000|z|-5.000000e-01|100%\n" for i in (1, 201)]
    assert launch(ulpscope, compiled("teamwork"), "talk", X, X).stderr.startswith("".join(lines))


def test_a_failed_assertion_is_a_fault(ulpscope, compiled):
    x = X.copy()
    x[2, 77] = -1
    report = launch(ulpscope, compiled("teamwork"), "talk", x, x, "--json", status=1).stdout
    assert '"trap"' in report
    assert "thread (77, 0, 0) of block (2, 0, 0) fails the assertion `x[i] >= 0`" in report
