"""Ports that ulpscope runs itself: launch files and Core ML packages."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from support import coreml_packages, cuda_cases
from support.harness import REPOSITORY, optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")

# Each run of a launch file says what ran it.
pytestmark = pytest.mark.filterwarnings("ignore::ulpscope.Note")

TWICE = Path(__file__).with_name("kernel") / "twice.toml"
X = np.random.default_rng(0).standard_normal(100, np.float32)


def test_a_cuda_kernel_runs_on_arrays_and_is_checked_against_a_function():
    np.testing.assert_array_equal(us.run(TWICE, X[::-2], device="cpu")["output"], 2 * X[::-2], strict=True)
    us.assert_matches(TWICE, lambda x: 2 * x, torch.from_numpy(X), "f32")
    assert us.check(TWICE, X * 2.0000005, X).verdict == "differs"


def test_a_kernels_fault_is_raised_by_run_and_reported_by_check(ulpscope, tmp_path):
    with pytest.raises(us.KernelFault) as raised:
        us.run(TWICE, X, set={"spare_threads": 1})
    fault = pickle.loads(pickle.dumps(raised.value))
    np.save(tmp_path / "x.npy", X)
    printed = ulpscope.json("run", TWICE, "--input", "x=x.npy", "--set", "spare_threads=1", "-o", "y.npy", status=1)
    assert printed["fault"] == {"kind": fault.kind, "detail": str(fault)}

    report = us.check(TWICE, TWICE, X, port_set={"spare_threads": 1})
    assert (report.verdict, report.stages) == ("differs", ())
    assert (report.fault.kind, report.fault.detail) == ("out_of_bounds", str(fault))
    assert us.check(TWICE, TWICE, X).fault is None


def test_the_unit_can_be_set_and_its_instructions_captured(tmp_path):
    random = np.random.default_rng(1)
    a, b = random.standard_normal((2, 16, 16)).astype(np.float16)
    c = random.standard_normal(16, np.float32)
    case = cuda_cases.dot_products(tmp_path, {"f16_k16_f32": (a.view("u2"), b.view("u2"), c.view("u4"))})
    sums = {}
    for unit in "ampere", "hopper":
        results = us.run(case.launch, case.inputs, set={"unit": unit}, capture_mma=True)
        sums[unit] = results.pop("f16_k16_f32").view(np.float32)
        np.testing.assert_array_equal(sums[unit], us.mma(a, b.T, np.diag(c), unit=unit).diagonal())
        assert any(np.isin(sums[unit], captured).all() for captured in results.values())
    assert (sums["ampere"] != sums["hopper"]).any()


def test_an_unknown_device_is_named():
    with pytest.raises(us.Error, match='"tpu" is not a device'):
        us.run(TWICE, X, device="tpu")


def test_a_wgsl_port_runs_beside_pytorch():
    folder = REPOSITORY / "examples" / "wgsl"
    x = torch.from_numpy(np.load(folder / "x.npy"))
    report = us.check(folder / "model.onnx", folder / "f16.toml", x, precision="f16")
    assert (report.verdict, len(report.stages)) == ("rounding", 3), report
    assert us.check(folder / "model.onnx", folder / "f16.toml", x, precision="f32").verdict == "differs"


def test_a_core_ml_package_is_checked_against_a_function(tmp_path):
    package = tmp_path / "gelu.mlpackage"
    coreml_packages.write_program(package, lambda x: coreml_packages.mb.gelu(x=x, name="output"), {"x": X})
    us.assert_matches(package, lambda x: torch.nn.functional.gelu(x), X, "f32")
    report = us.check(lambda x: torch.nn.functional.gelu(x, approximate="tanh"), package, X, precision="f32")
    assert (report.verdict, report.stages[-1].causes[0].kind) == ("differs", "gelu_erf"), report
