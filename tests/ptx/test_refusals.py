"""What the interpreter cannot run is refused with its line, before anything runs."""

import numpy as np
import pytest
from support.ptx_kernels import Kernel

# It would fault at once, if the kernel were started.
FAULT = "ld.global.u32 %r0, [%x+999];\n"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("tcgen05.fence::before_thread_sync;", "tcgen05.fence::before_thread_sync is not supported"),
        (
            "cp.async.bulk.tensor.3d.global.shared::cta.im2col_no_offs.bulk_group [%d0, {%r1, %r2, %r3}], [%r0];",
            "because of .im2col_no_offs",
        ),
        ("tex.1d.v4.f32.s32 {%f0, %f1, %f2, %f3}, [%d0, {%r0}];", "tex.1d"),
        ("add.rn.sideways.f32 %f0, %f1, %f2;", "because of .sideways"),
        ("add.sat.u64 %d0, %d1, %d2;", "combination of modifiers"),
        ("add.u32 %r0, %r1;", "operands"),
        ("add.u32 %r0, %r1, %nowhere;", "%nowhere"),
        ("add.u32 %r0, %r1, %d2;", "%d2"),
        ("bra nowhere;", "nowhere"),
        ("call nowhere;", "nowhere"),
        ("add.u32 %r0 %r1, %r2;", "%r1"),
    ],
)
def test_a_line_that_cannot_run(ulpscope, line, words):
    kernel = Kernel(ulpscope, FAULT + line)
    message = kernel.refusal()
    assert kernel.place(line) in message
    assert words in message


def test_an_unsupported_instruction_in_another_kernel_of_the_file_does_no_harm(ulpscope):
    other = ".visible .entry other() { tcgen05.fence::before_thread_sync; ret; }"
    assert Kernel(ulpscope, "st.global.u32 [%y_own], 3;", outside=other).y() == [3] * 32


def test_an_instruction_that_the_unit_lacks(ulpscope):
    line = "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {%f0, %f1, %f2, %f3}, {%r0, %r1, %r2, %r3}, "
    kernel = Kernel(ulpscope, line + "{%r4, %r5}, {%f0, %f1, %f2, %f3};", unit="ampere")
    message = kernel.refusal()
    assert kernel.place("mma.sync") in message
    assert "ampere" in message


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"block": [32, 33], "inputs": {"x": np.zeros(1)}, "outputs": {"y": np.zeros(1)}}, "at most 1024 threads"),
        ({"shared_memory": 300_000}, "from 0 to 232448"),
        ({"outside": ".global .b8 huge[4000000000];"}, "k.ptx:"),
    ],
)
def test_a_launch_that_no_gpu_takes(ulpscope, keys, words):
    body = "ld.global.u8 %r0, [huge];" if "outside" in keys else ""
    assert words in Kernel(ulpscope, body, **keys).refusal()


def test_a_file_that_is_cut_short(ulpscope):
    kernel = Kernel(ulpscope, "st.global.u32 [%y_own], 3;")
    (ulpscope.folder / "k.ptx").write_text(kernel.text[:-4])
    assert "k.ptx" in kernel.refusal()


@pytest.mark.parametrize(("unit", "most"), [("turing", 64), ("ampere", 163), ("ada", 99), ("blackwell-rtx", 99)])
def test_the_unit_sets_the_limit_of_shared_memory(ulpscope, unit, most):
    store = "st.global.u32 [%y_own], 3;"
    assert Kernel(ulpscope, store, unit=unit, shared_memory=most * 1024).y() == [3] * 32
    assert (
        f"{unit} gives a block at most" in Kernel(ulpscope, store, unit=unit, shared_memory=most * 1024 + 1).refusal()
    )
