"""Shuffles, votes and matrix fragments, against the PTX ISA's pseudocode and its pictures of who holds what."""

import itertools
import re

import numpy as np
import pytest
from support.edge_operands import FLOATS, width_of
from support.ptx_floats import value_of
from support.ptx_kernels import Kernel
from support.ptx_probes import interpret, operands_of
from support.ptx_semantics import number

LANES = np.arange(32)
STORE = "st.global.u32 [%y_own], %r0;"


def mask_of(truths):
    return sum(1 << lane for lane in range(32) if truths[lane])


def shuffled_lane(mode, lane, b, c):
    b, segment = b % 32, c >> 8 & 31
    first, last = lane & segment, lane & segment | c & 31 & ~segment
    source = {"up": lane - b, "down": lane + b, "bfly": lane ^ b, "idx": first | b & ~segment}[mode]
    is_inside = source >= last if mode == "up" else source <= last
    return (source if is_inside else lane), is_inside


def test_shuffles(ulpscope):
    forms = [*interpret(ulpscope, "shuffle")]
    assert len(forms) == 24
    for form, (values, inside) in forms:
        x, b, c = (operand.tolist() for operand in operands_of(form))
        mode, written = form.text.split(".")[2], form.text.split(", ")[3]
        for row in range(len(x)):
            lane, is_inside = shuffled_lane(mode, row % 32, b[row], c[row] if written == "x2" else int(written, 0))
            assert (values[row], inside[row]) == (x[row - row % 32 + lane], is_inside), form.text


X = np.int32(np.random.default_rng(0).integers(-3, 4, 32))
ODD = X % 2 == 1


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("vote.sync.ballot.b32 %r0, %p0, -1;", mask_of(ODD)),
        ("vote.sync.ballot.b32 %r0, !%p0, -1;", mask_of(~ODD)),
        ("vote.sync.any.pred %p1, %p0, -1; selp.b32 %r0, 1, 0, %p1;", 1),
        ("vote.sync.all.pred %p1, %p0, -1; selp.b32 %r0, 1, 0, %p1;", 0),
        ("vote.sync.uni.pred %p1, %p0, -1; selp.b32 %r0, 1, 0, %p1;", 0),
        ("match.any.sync.b32 %r0, %r1, -1;", [mask_of(x == X) for x in X]),
        ("match.all.sync.b32 %r0, %r1, -1;", 0),
        ("match.all.sync.b32 %r0, %warp, -1;", -1),
        ("redux.sync.add.s32 %r0, %r1, -1;", X.sum()),
        ("redux.sync.min.s32 %r0, %r1, -1;", X.min()),
        ("redux.sync.max.u32 %r0, %r1, -1;", X.view(np.uint32).max()),
        ("redux.sync.xor.b32 %r0, %r1, -1;", np.bitwise_xor.reduce(X)),
        ("bar.red.popc.u32 %r0, 0, %p0;", ODD.sum()),
        ("mov.u32 %r0, %lanemask_le;", 2 ** (LANES + 1) - 1),
        ("mov.u32 %r0, 0; @!%p0 bra over; activemask.b32 %r0; over:", ODD * mask_of(ODD)),
        # Two halves of a warp, each with its own mask.
        (
            "and.b32 %r2, %t, 16; shl.b32 %r2, 0xffff, %r2; redux.sync.add.s32 %r0, %r1, %r2;",
            X.reshape(2, 16).sum(1).repeat(16),
        ),
        # Lanes meet although they are in different arms of a branch.
        (
            "@%p0 bra odd; shfl.sync.bfly.b32 %r0, %r1, 1, 31, -1; bra over;"
            "odd: shfl.sync.bfly.b32 %r0, %r1, 1, 31, -1; over:",
            X[LANES ^ 1],
        ),
    ],
)
def test_votes_and_reductions(ulpscope, line, expected):
    body = f"ld.global.u32 %r1, [%x_own]; and.b32 %r2, %r1, 1; setp.eq.u32 %p0, %r2, 1; {line} {STORE}"
    assert Kernel(ulpscope, body, {"x": X}).y() == (np.zeros(32, np.int64) + expected).astype(np.uint32).tolist()


def matrix_in(registers, kind, rows, is_accumulator=False):
    """Lane 4 g + t holds a run of row g in each register. The next registers lie 8 rows on, and then further right."""
    width = width_of(kind) if kind in FLOATS else int(kind[1:])
    per_register = 32 // width
    run = 2 if is_accumulator else per_register
    matrix = np.zeros((rows, 32 * len(registers) * per_register // rows))
    for lane, element in itertools.product(range(32), range(len(registers) * per_register)):
        code = int(registers[element // per_register][lane]) >> width * (element % per_register) & 2**width - 1
        right, down = divmod(element // run, rows // 8)
        code &= ~0x1FFF if kind == "tf32" else -1
        value = value_of(code, kind) if kind in FLOATS else number(code, kind)
        matrix[8 * down + lane // 4, run * (4 * right + lane % 4) + element % run] = value
    return matrix


def test_each_element_of_an_mma_lies_where_the_isa_puts_it(ulpscope):
    forms = [(form, results) for form, results in interpret(ulpscope, "matrix") if form.text.startswith("mma")]
    assert len(forms) == 24
    for form, results in forms:
        rows, (sums, a_kind, b_kind, _) = (
            int(re.search(r"\.m(\d+)", form.text)[1]),
            form.text.split()[0].split(".")[-4:],
        )
        _, a_count, b_count, _ = (group.count(",") + 1 for group in re.findall("{.*?}", form.text))
        x = operands_of(form)
        a, b = matrix_in(x[:a_count], a_kind, rows), matrix_in(x[a_count:][:b_count], b_kind, 8).T
        c, d = (matrix_in(registers, sums, rows, True) for registers in (x[a_count + b_count :], results))
        if sums == "s32":
            total = np.int64(a @ b + c)
            total = total.clip(-(2**31), 2**31 - 1) if "satfinite" in form.text else total.astype(np.int32)
            np.testing.assert_array_equal(d, total, form.text)
        else:
            # tests/cuda has the exact sums. Here each term may lose a last place of the largest.
            bound = len(b) * 2.0 ** -FLOATS[sums][1] * (abs(a) @ abs(b) + abs(c))
            assert (abs(d - (a @ b + c)) <= bound).all(), form.text


def tiles_in(registers):
    """As 8 x 8 matrices of 16 bits, of which lane 4 g + t holds row g's columns 2 t and 2 t + 1."""
    return np.uint32(registers)[:, :32].copy().view(np.uint16).reshape(-1, 8, 8)


def tiles_in_memory(words):
    """Each lane has a row of four words, and eight lanes a matrix."""
    return np.uint32(words)[:, :32].T.copy().view(np.uint16).reshape(4, 8, 8)


def test_matrices_are_loaded_stored_and_transposed(ulpscope):
    forms = [(form, results) for form, results in interpret(ulpscope, "matrix") if not form.text.startswith("mma")]
    assert len(forms) == 13
    for form, results in forms:
        x, count = operands_of(form), int((re.findall(r"\.x(\d)", form.text) or [1])[0])
        if "stmatrix" in form.text:
            before, after = tiles_in(x[-count:]), tiles_in_memory(results)[:count]
        else:
            before, after = tiles_in_memory(x)[:count] if "ldmatrix" in form.text else tiles_in(x), tiles_in(results)
        np.testing.assert_array_equal(after, before.mT if "trans" in form.text else before, form.text)
