"""Kernels that run every form of a family of instructions on the operands of `edge_operands`."""

import hashlib
import math

import numpy as np
from support.cuda_cases import custom_case, kernel_pass
from support.edge_operands import FLOATS, operand, width_of
from support.ptx_floats import elements, value_of
from support.ptx_forms import FAMILIES

ROWS, THREADS = 448, 64
EXACT_FAMILIES = [family for family in FAMILIES if family != "approximate"]

KERNEL = """.version 8.7
.target sm_90
.address_size 64
.visible .entry probe(.param .u64 operands, .param .u64 results, .param .u64 cells) {{
.shared .align 16 .b8 shared_cells[{threads} * 16];
.reg .b64 in, out, global_cell, offset;
.reg .b32 row, thread, shared_cell, word;
ld.param.u64 in, [operands]; ld.param.u64 out, [results]; ld.param.u64 global_cell, [cells];
mov.u32 thread, %tid.x; mov.u32 row, %ctaid.x; mad.lo.u32 row, row, {threads}, thread; mul.wide.u32 offset, row, 8;
add.u64 in, in, offset; add.u64 out, out, offset; add.u64 global_cell, global_cell, offset;
mov.u32 shared_cell, shared_cells; mad.lo.u32 shared_cell, thread, 16, shared_cell;
{forms}
ret;
}}
""".replace("{threads} * 16", str(THREADS * 16))


def register_type(kind):
    if kind in ("pred", "count"):
        return {"pred": "pred", "count": "b32"}[kind]
    name, _, lanes = kind.removeprefix("~").partition("x")
    return f"b{width_of(name) * int(lanes or 1)}"


def operands_of(form, rows=ROWS):
    def codes(place, kind):
        return codes(place, "i16") & 1 if kind == "pred" else operand(kind, place, len(form.operands), rows)

    return [codes(place, kind) for place, kind in enumerate(form.operands)]


def form_case(family, folder, rows=ROWS):
    """One kernel with every form of a family. Its `results` has a row of codes for each result of each form."""
    pool, starts, blocks, results = [], {}, [], 0
    for form in FAMILIES[family]:
        if form.operands not in starts:
            starts[form.operands] = len(pool)
            pool += operands_of(form, rows)
        lines = [f".reg .{register_type(kind)} y{place}" for place, kind in enumerate(form.results)]
        for place, kind in enumerate(form.operands):
            # Volatile, so that the assembler cannot merge the work of two forms.
            load, at = "ld.volatile.global", f"[in+{(starts[form.operands] + place) * rows * 8}]"
            lines.append(f".reg .{register_type(kind)} x{place}")
            if kind == "pred":
                lines.append(f"{load}.b32 word, {at}; setp.ne.b32 x{place}, word, 0")
            else:
                lines.append(f"{load}.{register_type(kind)} x{place}, {at}")
        lines.append(form.text)
        for place, kind in enumerate(form.results):
            at = f"[out+{(results + place) * rows * 8}]"
            if kind == "pred":
                lines.append(f"selp.b32 word, 1, 0, y{place}; st.global.b32 {at}, word")
            else:
                lines.append(f"st.global.{register_type(kind)} {at}, y{place}")
        results += len(form.results)
        blocks.append("{ " + ";\n  ".join(lines) + "; }")
    source = folder / "source" / f"{family}.ptx"
    source.parent.mkdir(exist_ok=True)
    source.write_text(KERNEL.format(threads=THREADS, forms="\n".join(blocks)))
    outputs = {"results": np.empty((results, rows), np.uint64), "cells": np.empty(rows, np.uint64)}
    passes = [kernel_pass("probe", rows // THREADS, THREADS, "operands", *outputs)]
    return custom_case(folder, source, {"operands": np.stack(pool)}, outputs, passes, zeroed=outputs)


def interpret(ulpscope, family, *options):
    """Yields each form with its results' codes."""
    case = form_case(family, ulpscope.folder)
    ulpscope("run", case.launch, "--inputs", case.inputs, *options, "-o", "results.npz")
    codes = iter(np.load(ulpscope.folder / "results.npz")["results"])
    for form in FAMILIES[family]:
        yield form, np.array([next(codes) for _ in form.results])


def comparable(code, kind):
    """All NaNs count as one, since the ISA does not say which is made."""
    name = kind.removeprefix("~").partition("x")[0]
    if name not in FLOATS:
        return code % (2 if kind == "pred" else 2 ** int(register_type(kind)[1:]))
    return [None if math.isnan(value_of(part, name)) else part for part in elements(code, kind)]


def digest_line(form, results):
    """How a capture keeps the results of a form."""
    rows = zip(results.tolist(), form.results, strict=True)
    codes = [[comparable(code, kind) for code in row] for row, kind in rows]
    return f"{hashlib.sha256(repr(codes).encode()).hexdigest()[:16]} {form.text}"
