"""ONNX's own node tests, each through `ulpscope run`. A case gives the right values or is refused by name."""

import os
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from support.harness import REPOSITORY, optional_module
from support.onnx_text import in_onnxruntime

onnx = optional_module("onnx")
ml_dtypes = optional_module("ml_dtypes")
loader = optional_module("onnx.backend.test.loader")

FINE = ("passed", "disputed", "refused")
NOT_NUMERIC = (onnx.TensorProto.STRING, onnx.TensorProto.COMPLEX64, onnx.TensorProto.COMPLEX128)


def is_numeric(case):
    """Whether its inputs and outputs are all tensors of real numbers."""
    types = [value.type for value in (*case.model.graph.input, *case.model.graph.output)]
    return all(t.HasField("tensor_type") and t.tensor_type.elem_type not in NOT_NUMERIC for t in types)


def as_proto(value):
    return value if isinstance(value, onnx.TensorProto) else onnx.numpy_helper.from_array(np.asarray(value))


def as_array(value):
    return onnx.numpy_helper.to_array(as_proto(value))


def mismatch(actual, expected, rtol, atol):
    """What is wrong with a result, or None. ONNX's runner allows bf16 two steps, whatever the case says."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype} {actual.shape} for {expected.dtype} {expected.shape}"
    if expected.dtype.kind in "iub":
        return None if np.array_equal(actual, expected) else f"{actual} for {expected}"
    rtol = max(rtol, 2**-6) if expected.dtype.name == "bfloat16" else rtol
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    close = np.isclose(actual, expected, rtol=rtol, atol=atol, equal_nan=True)
    return None if close.all() else f"{actual[~close][:4]} for {expected[~close][:4]}"


def within_rounding(case, operands, actual, expected):
    """Allows one step of the format at the largest value, or at 1, where the logarithm of a sum has its error."""
    step = np.finfo(expected.dtype).eps * max(abs(expected).max(), 1)
    return mismatch(actual, expected, 0, step)


def wherever_defined(case, operands, actual, expected):
    limits = ml_dtypes.iinfo(expected.dtype)
    fits = (operands[0] >= limits.min) & (operands[0] <= limits.max)
    return mismatch(actual[fits], expected[fits], 0, 0)


def as_onnxruntime(case, operands, actual, expected):
    """It takes means of 125 values near 1 in f32."""
    model = onnx.helper.make_model(case.model.graph, opset_imports=case.model.opset_import, ir_version=10)
    return mismatch(actual, in_onnxruntime(model, {"x": operands[0]})["y"], 0, 2**-20)


# Cases that expect more than the standard defines. They are held to what it does, and do not count as passed.
DISPUTED = {
    # The expected values have the rounding errors of NumPy's own order of work.
    "attention_4d_causal_fp16_expanded|dft_inverse(_opset19)?": within_rounding,
    # The spelled-out formula takes log(1 + tiny), and the expected values are those of the fused one.
    "logsoftmax_small_log_probability_.*_expanded(_ver18)?": within_rounding,
    # A cast of a float that the integer type cannot hold is undefined.
    "cast(like)?_FLOAT(16)?_to_U?INT[24](_expanded)?": wherever_defined,
    # The expected means count positions beyond the padding, which neither onnxruntime nor PyTorch does.
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": as_onnxruntime,
}


def outcome(ulpscope, case):
    folder = ulpscope.folder / case.name
    folder.mkdir()
    (folder / "model.onnx").write_bytes(case.model.SerializeToString())
    operands, results = case.data_sets[0]
    inputs = []
    for i, value in enumerate(case.model.graph.input if is_numeric(case) else []):
        (folder / f"{i}.pb").write_bytes(as_proto(operands[i]).SerializeToString())
        inputs.append(f"--input={value.name}={folder}/{i}.pb")
    run = ulpscope("run", folder / "model.onnx", *inputs, "--threads=1", "-o", folder / "y.npz", status=None)
    if run.returncode != 0:
        is_refusal = run.returncode == 2 and re.search("not supported|at random", run.stderr)
        return "refused" if is_refusal else f"failed: {run.stderr}"
    judge = next((judge for names, judge in DISPUTED.items() if re.fullmatch(f"test_({names})", case.name)), None)
    with np.load(folder / "y.npz") as saved:
        for value, result in zip(case.model.graph.output, results, strict=True):
            actual, expected = saved[value.name], as_array(result)
            if actual.dtype.kind == "V" and actual.itemsize == expected.itemsize:
                actual = actual.view(expected.dtype)
            if judge:
                wrong = judge(case, [*map(as_array, operands)], actual, expected)
            else:
                wrong = mismatch(actual, expected, case.rtol, case.atol)
            if wrong:
                return f"{value.name}: {wrong}"
    return "disputed" if judge else "passed"


def test_each_case_passes_or_is_refused_by_name_and_the_manual_has_the_counts(ulpscope):
    # The cases compute their expected values now, overflows included.
    with warnings.catch_warnings(action="ignore"):
        cases = loader.load_node_model_tests()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(lambda case: outcome(ulpscope, case), cases))
    faults = [f"{case.name}: {o}" for case, o in zip(cases, outcomes, strict=True) if o not in FINE]
    passed, numeric = outcomes.count("passed"), sum(map(is_numeric, cases))
    print(f"{passed} pass and {outcomes.count('disputed')} are disputed, of {numeric} numeric and {len(cases)} in all")
    assert not faults, "\n".join(faults)

    manual = " ".join((REPOSITORY / "docs/onnx.md").read_text().split())
    release, stated = re.search(r"onnx ([\d.]+) has .*? Of those, ([\d,]+) pass", manual).groups()
    assert onnx.__version__.startswith(f"{release}.")
    assert passed >= int(stated.replace(",", "")) >= 0.9 * numeric
