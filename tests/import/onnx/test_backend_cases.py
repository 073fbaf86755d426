"""ONNX's own node tests, each through `ulpscope run`. A case gives the right values or is refused by name."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from support.harness import optional_module

onnx = optional_module("onnx")

CASES = sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())


def mismatch(actual, expected):
    """What is wrong with a result, or None. The tolerance is that of ONNX's runner."""
    if actual.dtype.kind == "V" and actual.itemsize == expected.itemsize:
        actual = actual.view(expected.dtype)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype} {actual.shape} for {expected.dtype} {expected.shape}"
    if expected.dtype.kind in "iub":
        return None if np.array_equal(actual, expected) else f"{actual} for {expected}"
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    close = np.isclose(actual, expected, rtol=1e-3, atol=1e-7, equal_nan=True)
    return None if close.all() else f"{actual[~close][:4]} for {expected[~close][:4]}"


def outcome(ulpscope, case):
    data = case / "test_data_set_0"
    model = onnx.load(case / "model.onnx")
    inputs = [f"--input={value.name}={data}/input_{i}.pb" for i, value in enumerate(model.graph.input)]
    results = ulpscope.folder / f"{case.name}.npz"
    run = ulpscope("run", case / "model.onnx", *inputs, "--threads=1", "-o", results, status=None)
    if run.returncode != 0:
        return "refused" if run.returncode == 2 and "not supported" in run.stderr else f"failed: {run.stderr}"
    with np.load(results) as actual:
        for i, value in enumerate(model.graph.output):
            expected = onnx.numpy_helper.to_array(onnx.load_tensor(data / f"output_{i}.pb"))
            if wrong := mismatch(actual[value.name], expected):
                return f"{value.name}: {wrong}"
    return "passed"


def test_each_case_passes_or_is_refused_by_name(ulpscope):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(lambda case: outcome(ulpscope, case), CASES))
    faults = [f"{case.name}: {o}" for case, o in zip(CASES, outcomes, strict=True) if o not in ("passed", "refused")]
    print(f"{outcomes.count('passed')} of {len(CASES)} pass, and {outcomes.count('refused')} are refused")
    assert not faults, "\n".join(faults)
    assert outcomes.count("passed") >= 1150
