"""Every operation, in packages that coremltools writes, against PyTorch or NumPy."""

import re

import numpy as np
import pytest
from support.coreml_batch import Batch
from support.coreml_cases import CASES
from support.coreml_packages import ct, operations_of, read_spec, run_package, write_program
from support.harness import REPOSITORY

# Before iOS 17 these exist only in f32.
F32_ONLY = {"gru", "lstm", "rnn"}


def fault_in(actual, expected):
    """Each result must be the exact one, rounded once."""
    if actual.shape != expected.shape or (actual.dtype.kind == "f") != (expected.dtype.kind == "f"):
        return f"{actual.dtype} {actual.shape} for {expected.dtype} {expected.shape}"
    bound = 0
    if actual.dtype.kind == "f":
        sizes = np.where(np.isfinite(actual), np.abs(actual), 0)
        # The slack is for a default epsilon, which the package holds in its own format, and for cancellation in f64.
        slack = 1e-6 * sizes.astype(np.float64) + 1e-12 if actual.dtype == np.float16 else 1e-12
        bound = 0.501 * np.spacing(sizes).astype(np.float64) + slack
    with np.errstate(invalid="ignore"):
        close = (actual == expected) | (np.abs(actual.astype(np.float64) - expected) <= bound)
    return None if close.all() else f"{actual[~close][:4]} for {expected[~close][:4]}"


@pytest.mark.filterwarnings("ignore::RuntimeWarning:coremltools")
@pytest.mark.parametrize(
    ("ios", "float_type", "flexible"),
    [(15, np.float32, False), (16, np.float16, False), (17, np.float32, True), (18, np.float16, False)],
)
def test_each_result_is_the_exact_one_rounded_once(ulpscope, ios, float_type, flexible):
    lacking = F32_ONLY if ios < 17 and float_type == np.float16 else ()
    cases = [case for case in CASES if case.since <= ios and case.op not in lacking and (case.flexible or not flexible)]
    batch = Batch(cases, float_type, flexible)
    package = ulpscope.folder / "all.mlpackage"
    write_program(package, batch.build, batch.specs, getattr(ct.target, f"iOS{ios}"), inputs=batch.ranges())
    assert {case.op for case in cases} <= {operation.type for operation in operations_of(read_spec(package))}

    results = run_package(ulpscope, package, batch.inputs, "--stages", "case*")
    faults = [
        f"{case.op} ({', '.join(case.parameters)}), result {part}: {fault}"
        for index, case in enumerate(cases)
        for part, expected in enumerate(case.expected)
        if (fault := fault_in(results[f"case{index}_{part}"], expected))
    ]
    assert not faults, "\n".join(faults)


def test_every_operation_has_a_case_and_is_documented():
    tables = "".join(
        path.read_text().partition("constexpr Operation")[2] for path in REPOSITORY.glob("src/import/coreml/ops/*.cpp")
    )
    supported = set(re.findall(r'\{"(\w+)", ', tables))
    assert supported == {case.op for case in CASES}
    section = (REPOSITORY / "docs/coreml.md").read_text().partition("## Operations")[2]
    assert supported <= set(re.findall(r"\w+", section))
