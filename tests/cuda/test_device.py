"""What `--device cuda` asks of a driver and makes of its answers. test_h200.py has what a real one returned."""

import contextlib
import ctypes
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.ptx_kernels import Kernel

ON_DEVICE = ("--device", "cuda")
ADD = "ld.global.u32 %r0, [%x_own]; add.u32 %r0, %r0, {}; st.global.u32 [%y_own], %r0;"


@pytest.fixture
def fake_driver(tmp_path, monkeypatch):
    source = Path(__file__).with_name("fake_driver.c")
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tmp_path / "libcuda.so.1"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))


def replace_in_launch(kernel, old, new):
    text = kernel.case.launch.read_text()
    assert old in text
    kernel.case.launch.write_text(text.replace(old, new))


@pytest.mark.usefixtures("fake_driver")
def test_inputs_reach_the_device_and_what_it_leaves_unwritten_shows(ulpscope):
    kernel = Kernel(ulpscope, "", outputs={"y": np.empty(66, np.uint32)}, grid=2)
    assert kernel.y(*ON_DEVICE) == [*range(1, 65), 0xFFFFFFFF, 0xFFFFFFFF]
    assert "a fake GPU" in ulpscope(*kernel.command, *ON_DEVICE).stdout


@pytest.mark.usefixtures("fake_driver")
@pytest.mark.parametrize(("added", "verdict", "status"), [(1, "identical", 0), (2, "differs", 1)])
def test_check_compares_the_device_with_the_interpreter(ulpscope, added, verdict, status):
    case = Kernel(ulpscope, ADD.format(added)).case
    report = ulpscope.json("check", case.launch, case.launch, "--inputs", case.inputs, *ON_DEVICE, status=status)
    assert report["verdict"] == verdict


@pytest.mark.usefixtures("fake_driver")
@pytest.mark.parametrize(("status", "kind"), [(700, "out_of_bounds"), (716, "misaligned"), (719, "device_fault")])
def test_a_kernel_that_stops_the_device_is_a_fault(ulpscope, monkeypatch, status, kind):
    monkeypatch.setenv("FAKE_STATUS", str(status))
    assert "the interpreter says where" in Kernel(ulpscope, "").fault(kind, *ON_DEVICE)


@pytest.mark.usefixtures("fake_driver")
def test_a_barrier_across_the_grid_is_no_fault_of_the_kernel(ulpscope, monkeypatch):
    monkeypatch.setenv("FAKE_STATUS", "719")
    assert "cooperative launch" in Kernel(ulpscope, "mov.u32 %r0, %envreg1;").refusal(*ON_DEVICE)


@pytest.mark.usefixtures("fake_driver")
def test_the_first_line_of_the_assemblers_log_is_shown(ulpscope):
    assert "k.ptx: line 9: not an instruction\n" in Kernel(ulpscope, "nonsense;").refusal(*ON_DEVICE)


@pytest.mark.usefixtures("fake_driver")
@pytest.mark.parametrize(
    ("arguments", "words"),
    [("['y']", "takes 2 arguments, not 1"), ("[{ i32 = 1 }, 'y']", 'argument 1 of "kernel" takes 8 bytes, not 4')],
)
def test_arguments_must_fit_the_kernel(ulpscope, arguments, words):
    kernel = Kernel(ulpscope, "")
    replace_in_launch(kernel, "['x', 'y']", arguments)
    assert words in kernel.refusal(*ON_DEVICE)


def test_what_needs_the_interpreter_is_refused(ulpscope):
    kernel = Kernel(ulpscope, "")
    assert "--capture-mma needs the interpreter" in kernel.refusal(*ON_DEVICE, "--capture-mma")
    replace_in_launch(kernel, "args =", "symbols = { table = 'x' }\nargs =")
    assert "symbols need the interpreter" in kernel.refusal(*ON_DEVICE)


def test_a_missing_driver_is_named(ulpscope):
    # `find_library` would also find the toolkit's stub, which is for linking alone.
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1")
        pytest.skip("this machine has a driver")
    assert "needs an NVIDIA GPU and its driver" in Kernel(ulpscope, "").refusal(*ON_DEVICE)
