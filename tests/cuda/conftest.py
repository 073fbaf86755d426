"""Fixtures for the tests that run CUDA kernels."""

import numpy as np
import pytest


@pytest.fixture
def run_case(ulpscope):
    """Runs a Case, and returns its inputs and its outputs by name. A fault in a kernel fails the test."""

    def run(case, *options):
        ulpscope("run", case.launch, "--inputs", case.inputs, *options, "-o", "results.npz")
        return dict(np.load(case.inputs)), dict(np.load(ulpscope.folder / "results.npz"))

    return run
