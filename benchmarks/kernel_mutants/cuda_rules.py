"""Rules that mutate CUDA kernels, as patterns in their text."""

import re
from collections.abc import Iterator

from .edit import Edit

_COMPARISON = r"\w+(?: \+ \w+)? (?:<|>=) \w+"
_ELEMENT = r"\w+(?:\[[^\]]*\])+"
# Each row has a name, a pattern and its replacement, in which NARROW stands for a 16-bit type.
_RULES = (
    ("bounds: comparison off by one", r" < ", " <= "),
    ("bounds: comparison off by one", r" >= ", " > "),
    ("bounds: last step dropped", r"; (\w+) < (\w+); \1 \+= (\d+)\)", r"; \1 + \3 < \2; \1 += \3)"),
    ("bounds: last step dropped", r"; (\w+) < (\w+); \+\+", r"; \1 + 1 < \2; ++"),
    ("bounds: last step dropped", r" > 0; ", " > 1; "),
    ("masks: mask dropped", r"if \([^()]*\) (?!return)", ""),
    ("masks: mask dropped", r"if \([^()]*\) return;", ""),
    ("masks: mask dropped", r"= [^=?;]*(?:>=[^=?;]*)? \? ([^:;]*) : [^;]*;", r"= \1;"),
    ("masks: conjunct dropped", rf"{_COMPARISON} && ", ""),
    ("masks: conjunct dropped", rf" && {_COMPARISON}", ""),
    ("strides: taken as 1", r" \* stride_\wn", ""),
    ("strides: contiguous values", r"\* stride_\wm", "* n"),
    ("strides: swapped", r"\* (stride_\w)m", r"* \1n"),
    ("strides: swapped", r"\* (stride_\w)n", r"* \1m"),
    ("initial values: 0 to 1", r"\b0\.0f", "1.0f"),
    ("initial values: -inf to 0", r"-INFINITY", "0.0f"),
    ("constants: 3% larger", r"\b1\.0f", "1.03f"),
    ("constants: epsilon times 10", r"\b1e-\df", r"10 * \g<0>"),
    ("constants: epsilon dropped", r"\b1e-\df", "0.0f"),
    ("constants: maximum not subtracted", r" - row_max", ""),
    ("constants: sign flipped", r" - (?!row_max)", " + "),
    ("constants: count off by one", r" / n\b", " / (n + 1)"),
    ("barriers: barrier dropped", r"__syncthreads\(\);", ";"),
    ("precision: accumulator in NARROW", r"(\w+(?:\[t\])?) \+= ([a-z_][^;]*);", r"\1 = NARROW(\1 + \2);"),
    ("precision: upcast dropped", rf"float\(({_ELEMENT})\) \* float\(({_ELEMENT})\)", r"float(\1 * \2)"),
)


def edits(source: str) -> Iterator[Edit]:
    narrow = "__nv_bfloat16" if "__nv_bfloat16" in source else "__half"
    for name, pattern, replacement in _RULES:
        for match in re.finditer(pattern, source):
            text = match.expand(replacement.replace("NARROW", narrow))
            yield Edit(name.replace("NARROW", narrow), match.start(), match.end(), text)


def with_headers(source: str) -> str:
    """Adds the header that a narrowed accumulator needs. It takes long to compile, so it is not always there."""
    return f"#include <cuda_fp16.h>\n{source}" if "__half" in source and "#include" not in source else source
