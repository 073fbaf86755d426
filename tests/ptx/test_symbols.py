"""Variables that a host program would fill with cudaMemcpyToSymbol."""

from xml.etree import ElementTree

import pytest
from support.ptx_kernels import Kernel

BODY = "mov.u64 %d0, table; mad.wide.u32 %d0, %t, 4, %d0; ld.{}.u32 %r0, [%d0]; st.global.u32 [%y_own], %r0;"


def lookup(ulpscope, space, symbols="", length=32):
    kernel = Kernel(ulpscope, BODY.format(space), outside=f".{space} .align 4 .u32 table[{length}];")
    kernel.case.launch.write_text(kernel.case.launch.read_text() + symbols)
    return kernel


@pytest.mark.parametrize("space", ["const", "global"])
def test_a_buffer_is_copied_to_the_variable(ulpscope, space):
    kernel = lookup(ulpscope, space, 'symbols = { table = "x" }')
    assert kernel.y() == [*range(32)]
    assert "as zeros" not in ulpscope(*kernel.command).stdout


def test_a_constant_that_nothing_sets_never_passes(ulpscope):
    kernel = lookup(ulpscope, "const")
    assert kernel.y() == [0] * 32
    launch = kernel.case.launch
    report = ulpscope.json("check", launch, launch, "--inputs", kernel.case.inputs, "--junit", "r.xml", status=3)
    assert ElementTree.parse(ulpscope.folder / "r.xml").find(".//failure").get("type") == "undecided"
    assert 'reads the constant variable "table" as zeros' in report["notes"][0]


@pytest.mark.parametrize(
    ("symbols", "length", "words"),
    [
        ('{ tabel = "x" }', 32, 'uses no __constant__ or __device__ variable named "tabel"'),
        ('{ table = "x" }', 31, '"x" has 128 bytes, and "table" only 124'),
        ('{ table = "y" }', 32, "before all of it is written"),
        ('{ table = "z" }', 32, '"z"'),
    ],
)
def test_a_mistake_is_named(ulpscope, symbols, length, words):
    assert words in lookup(ulpscope, "const", f"symbols = {symbols}", length).refusal()
