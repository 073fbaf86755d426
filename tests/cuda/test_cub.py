"""Kernels that nobody here wrote: CUB's block-wide algorithms, compiled from the toolkit's headers."""

import numpy as np
import pytest
from support.cuda_cases import CUB_ITEMS, CUB_REDUCTIONS, CUB_SCANS, CUB_VALID, cub_blocks
from support.tensor_files import assert_same


@pytest.mark.usefixtures("nvcc")
@pytest.mark.parametrize("flag", ["-O3", "-G"])
def test_every_reduction_and_scan_gives_numpys_result(run_case, tmp_path, flag):
    inputs, results = run_case(cub_blocks([flag], tmp_path))
    integers, floats = inputs["integers"], inputs["floats"]
    for entry in CUB_REDUCTIONS:
        assert_same(results[f"{entry}_sums"], integers.sum(1, np.int32))
        assert_same(results[f"{entry}_partial_sums"], integers[:, ::CUB_ITEMS][:, :CUB_VALID].sum(1, np.int32))
        assert_same(results[f"{entry}_maxima"], floats.max(1))
    squares = integers.astype(np.int64) ** 2
    for entry in CUB_SCANS:
        assert_same(results[f"{entry}_sums"], squares.cumsum(1) - squares)
        assert_same(results[f"{entry}_maxima"], np.maximum.accumulate(floats, 1))
