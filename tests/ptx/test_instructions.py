"""Each form of each instruction, on special values, ties and the ends of ranges, against the PTX ISA and a GPU."""

from pathlib import Path

import numpy as np
import pytest
from support.edge_operands import FLOATS, width_of
from support.ptx_floats import value_of
from support.ptx_probes import EXACT_FAMILIES, comparable, digest_line, interpret, operands_of
from support.ptx_semantics import evaluate, program_of


@pytest.mark.parametrize("family", ["integer", "bit", "float", "half", "conversion", "atomic"])
def test_each_result_is_the_one_that_the_isa_defines(ulpscope, family):
    failures = []
    for form, results in interpret(ulpscope, family):
        program, open_rows = [*program_of(form.text)], 0
        rows = zip(np.transpose(operands_of(form)).tolist(), results.T.tolist(), strict=True)
        for operands, codes in rows:
            expected = evaluate(program, operands)
            open_rows += None in expected
            pairs = zip(codes, expected, form.results, strict=True)
            if any(b is not None and comparable(a, kind) != comparable(b, kind) for a, b, kind in pairs):
                failures.append(f"{form.text} of {[*map(hex, operands)]}: {[*map(hex, codes)]}, not {expected}")
                break
        assert open_rows < results.shape[1] / 3, form.text
    assert not failures, "\n".join(failures)


def test_each_result_is_the_one_that_an_h200_gave(ulpscope):
    lines = Path(__file__).with_name("h200.txt").read_text().splitlines()
    captured = {line for line in lines if not line.startswith("#")}
    ours = {digest_line(*pair) for family in EXACT_FAMILIES for pair in interpret(ulpscope, family)}
    assert len(captured) > 1000
    assert captured - ours == set()


FUNCTIONS = {"rcp": np.reciprocal, "sqrt": np.sqrt, "rsqrt": lambda x: 1 / np.sqrt(x), "ex2": np.exp2, "lg2": np.log2}
FUNCTIONS |= {"sin": np.sin, "cos": np.cos, "tanh": np.tanh, "div": np.divide}


def test_approximate_instructions_are_within_a_last_place(ulpscope):
    for form, (codes,) in interpret(ulpscope, "approximate"):
        (kind,), name = form.results, form.text.partition(".")[0]
        y, *x = (np.array([value_of(code, kind) for code in row.tolist()]) for row in (codes, *operands_of(form)))
        least, largest = value_of(1 << FLOATS[kind][1], kind), 2.0 ** (2 ** (FLOATS[kind][0] - 1) - 2)
        with np.errstate(all="ignore"):
            exact = FUNCTIONS[name](*x)
        # Beyond these, forms flush or overflow in their own ways.
        is_plain = np.all([(abs(v) >= least) & (abs(v) < largest) for v in (exact, *x)], 0)
        assert is_plain.mean() > 0.25, form.text
        # The f64 forms that flush keep only the upper word.
        fraction_bits = 20 if width_of(kind) == 64 and "ftz" in form.text else FLOATS[kind][1] - (kind == "f64")
        np.testing.assert_allclose(y[is_plain], exact[is_plain], rtol=2.0 ** (1 - fraction_bits), err_msg=form.text)
