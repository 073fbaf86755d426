"""Rules that mutate Triton kernels and host functions, through Python's syntax tree."""

import ast
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .edit import Edit

# A rule yields its name and the text that replaces the node.
Changes = Iterator[tuple[str, str]]
_OFF_BY_ONE = {ast.Lt: "<=", ast.LtE: "<", ast.Gt: ">=", ast.GtE: ">"}
_MINUS_INFINITY = "-float('inf')"
# An integer count, which is always named n, must be converted in any case.
_UPCAST = re.compile(r"(?<!\bn)\.to\(tl\.float32\)")
text = ast.unparse


@dataclass
class _Site:
    node: ast.AST
    parent: ast.AST
    function: ast.FunctionDef
    # These are the types that an accumulator may be narrowed to.
    narrow_types: Sequence[str]


def _is_call(node: ast.AST, *names: str) -> bool:
    return isinstance(node, ast.Call) and text(node.func) in names


def _is_float(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, float)


def _is_fill(site: _Site) -> bool:
    is_other = isinstance(site.parent, ast.keyword) and site.parent.arg == "other"
    return is_other or _is_call(site.parent, "tl.full", "tl.where")


def _bounds(site: _Site) -> Changes:
    match site.node:
        case ast.Compare(left, [operator], [right]) if type(operator) in _OFF_BY_ONE:
            yield "bounds: comparison off by one", f"{text(left)} {_OFF_BY_ONE[type(operator)]} {text(right)}"
        case ast.Call(_, [count, block]) if _is_call(site.node, "tl.cdiv", "triton.cdiv"):
            yield "bounds: cdiv rounds down", f"(({text(count)}) // {text(block)})"
        case ast.Call(ast.Name("range"), [start, stop, *steps]):
            step = text(steps[0]) if steps else "1"
            yield "bounds: last step dropped", f"range({text(start)}, {text(stop)} - {step}, {step})"
            if steps:
                yield "bounds: partial step dropped", f"range({text(start)}, {text(stop)} - {step} + 1, {step})"


def _masks(site: _Site) -> Changes:
    match site.node:
        case ast.Call(function, arguments, keywords) if any(keyword.arg == "mask" for keyword in keywords):
            yield "masks: mask dropped", text(ast.Call(function, arguments, []))
        case ast.Call(_, [_, kept, fill]) if _is_call(site.node, "tl.where") and text(fill) in ("0.0", _MINUS_INFINITY):
            yield "masks: where dropped", f"({text(kept)})"
        case ast.BinOp(left, ast.BitAnd(), right):
            yield from (("masks: conjunct dropped", f"({text(kept)})") for kept in (left, right))


def _strides(site: _Site) -> Changes:
    match site.node:
        case ast.Call(ast.Attribute(tensor, "contiguous")):
            yield "strides: contiguous() dropped", text(tensor)
        case ast.Call(ast.Attribute(tensor, "stride")):
            yield "strides: contiguous values", f"{text(tensor)}.contiguous().stride()"
        case ast.Name(name) if name.startswith("stride_"):
            # A stride's name ends in a letter for its tensor and a letter for its axis.
            siblings = [parameter.arg for parameter in site.function.args.args if parameter.arg[:-1] == name[:-1]]
            if name == siblings[-1]:
                yield "strides: taken as 1", "1"
            yield from (("strides: swapped", other) for other in siblings if other != name)


def _initial_values(site: _Site) -> Changes:
    match site.node:
        case ast.Call(_, [shape, dtype]) if _is_call(site.node, "tl.zeros"):
            yield "initial values: 0 to 1", f"tl.full({text(shape)}, 1.0, {text(dtype)})"
        case ast.Call(ast.Attribute(tensor, "new_zeros"), [shape]):
            yield "initial values: left unwritten", f"{text(tensor)}.new_empty({text(shape)})"
        case ast.UnaryOp() if text(site.node) == _MINUS_INFINITY:
            yield "initial values: -inf to 0", "0.0"
        case ast.Constant(0.0) if _is_float(site.node) and _is_fill(site):
            yield "initial values: 0 to 1", "1.0"


def _constants(site: _Site) -> Changes:
    match site.node:
        case ast.Constant(float(value)) if 0 < value < 1e-4:
            yield "constants: epsilon times 10", f"{value * 10:g}"
            yield "constants: epsilon dropped", "0.0"
        case ast.Constant(float(value)) if value != 0:
            yield "constants: 3% larger", repr(value * 1.03)
        case ast.BinOp(left, ast.Sub(), right) if "max" in text(right):
            yield "constants: maximum not subtracted", f"({text(left)})"
        case ast.BinOp(left, ast.Sub(), right):
            yield "constants: sign flipped", f"({text(left)}) + ({text(right)})"
        case ast.UnaryOp(ast.USub(), operand) if (
            text(site.node) != _MINUS_INFINITY and type(site.parent) is not ast.Slice
        ):
            yield "constants: sign flipped", text(operand)
        case ast.BinOp(left, ast.Div(), ast.Name("m" | "n" as count)):
            yield "constants: count off by one", f"({text(left)}) / ({count} + 1)"


def _is_accumulator(name: str, function: ast.FunctionDef) -> bool:
    assignments = (node for node in ast.walk(function) if isinstance(node, ast.Assign))
    return any(text(node.targets[0]) == name and _is_call(node.value, "tl.zeros") for node in assignments)


def _precision(site: _Site) -> Changes:
    def narrowed(name: str, value: str) -> Changes:
        # Triton refuses a variable whose type changes in a loop, so the sum is rounded at each step instead.
        if isinstance(site.parent, ast.For) and _is_accumulator(name, site.function):
            for dtype in site.narrow_types:
                yield f"precision: accumulator in {dtype}", f"{name} = ({value}).to(tl.{dtype}).to(tl.float32)"

    match site.node:
        case ast.AugAssign(ast.Name(name), ast.Add(), value):
            yield from narrowed(name, f"{name} + ({text(value)})")
        case ast.Assign([ast.Name(name)], value):
            yield from narrowed(name, text(value))
        case ast.Call(function, [terms, axis]) if _is_call(site.node, "tl.sum", "tl.cumsum"):
            for dtype in site.narrow_types:
                reduction = f"{text(function)}(({text(terms)}).to(tl.{dtype}), {text(axis)})"
                yield f"precision: reduction in {dtype}", f"{reduction}.to(tl.float32)"
        case ast.Constant("ieee"):
            yield "precision: tf32 operands", '"tf32"'


_RULES = (_bounds, _masks, _strides, _initial_values, _constants, _precision)


def _reachable(tree: ast.Module, roots: Sequence[str]) -> list[ast.FunctionDef]:
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    found = [functions[name] for name in roots]
    for function in found:
        local = {node.id for node in ast.walk(function) if isinstance(node, ast.Name) and type(node.ctx) is ast.Store}
        for node in ast.walk(function):
            if isinstance(node, ast.Name) and node.id in functions.keys() - local and functions[node.id] not in found:
                found.append(functions[node.id])
    return found


def edits(source: str, roots: Sequence[str], narrow_types: Sequence[str]) -> Iterator[Edit]:
    """Yields every edit of the functions named by `roots`, and of the functions that they use."""
    line_starts = [0, *itertools.accumulate(map(len, source.splitlines(keepends=True)))]
    for function in _reachable(ast.parse(source), roots):
        # Triton promotes the other operand of an f32, so dropping one upcast alone seldom changes anything.
        if upcasts := list(
            _UPCAST.finditer(source, line_starts[function.lineno], line_starts[function.end_lineno or 0])
        ):
            start, end = upcasts[0].start(), upcasts[-1].end()
            yield Edit("precision: upcasts dropped", start, end, _UPCAST.sub("", source[start:end]))
        for parent in ast.walk(function):
            for node in ast.iter_child_nodes(parent):
                if not isinstance(node, ast.expr | ast.stmt):
                    continue
                start = line_starts[node.lineno - 1] + node.col_offset
                end = line_starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
                for rule in _RULES:
                    for name, replacement in rule(_Site(node, parent, function, narrow_types)):
                        yield Edit(name, start, end, replacement)
