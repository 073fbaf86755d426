"""Builds a graph of the library's operators during a trace, and converts it to the library's own Graph."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._arrays import format_name, tensor_of

Shape = tuple[int, ...]

# The first opset with Attention. Later ones are used only where needed, since few runtimes load them.
_OPSET = 23
_LATER_OPERATORS = {"CumProd": 26, "Expm1": 29, "GroupedMatMul": 29, "Log1p": 29, "LogCumSumExp": 29}
# On floating-point operands, these operators and the step functions below make choices that rounding could flip.
_CHOOSERS = {"ArgMax", "ArgMin", "TopK", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_STEPS = {"Floor", "Ceil", "Round", "Sign"}


class UnsupportedError(Exception):
    """Raised when a needed value cannot be computed. Its message is that value's `refusal`."""


@dataclass(eq=False, slots=True)
class Value:
    """A tensor in the graph. A complex tensor is a real value with a last axis of 2."""

    dtype: Any
    # The shape may be None for a temporary inside a lowering.
    shape: Shape | None = None
    node: "Node | None" = None
    constant: Tensor | None = None
    # What the stage is named after, such as its operator. It is empty for a temporary.
    title: str = ""
    # The modules that returned this value, outermost first.
    modules: list[str] = field(default_factory=list)
    # Whether the value depends on the inputs, and whether it depends on a choice that rounding could flip.
    varies: bool = False
    is_chosen: bool = False
    # The extent, in this run, of an axis whose length depends on the data.
    count: int | None = None
    # Whether the value is uninitialised memory.
    is_blank: bool = False
    # Why the value cannot be computed, if so. That is an error only if the value turns out to be needed.
    refusal: str = ""

    @property
    def dims(self) -> Shape:
        assert self.shape is not None
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.dims)

    def operand_of(self, op: str) -> "Value | None":
        """Returns the first operand if `op` computed this value, and otherwise None.

        A module's result always gives None, since re-anchoring may replace it with the port's value.
        """
        return self.node.inputs[0] if self.node is not None and self.node.op == op and not self.modules else None


@dataclass(eq=False, slots=True)
class Node:
    op: str
    inputs: Sequence[Value | None]
    attributes: dict[str, Any]
    # The module's path and the source line.
    origin: tuple[str, str]
    outputs: list[Value] = field(default_factory=list)


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        # The module's path and the source line that new nodes are attributed to.
        self.origin = "", ""
        self._literals: dict[tuple[Any, ...], Value] = {}

    def ops(self, name: str, dtypes: Iterable[Any], *inputs: Value | None, **attributes: Any) -> list[Value]:
        """Adds a node with one result of each type."""
        given = [value for value in inputs if value is not None]
        varies = any(value.varies for value in given)
        chooses = varies and (name in _CHOOSERS or name in _STEPS) and given[0].dtype.is_floating_point
        is_chosen = chooses or any(value.is_chosen for value in given)
        count = next((value.count for value in given if value.count is not None), None)
        node = Node(name, inputs, attributes, self.origin)
        node.outputs = [Value(dtype, None, node, varies=varies, is_chosen=is_chosen, count=count) for dtype in dtypes]
        self.nodes.append(node)
        return node.outputs

    def op(self, name: str, first: Value, *inputs: Value | None, **attributes: Any) -> Value:
        """Adds a node whose result has the type of its first operand."""
        return self.ops(name, [first.dtype], first, *inputs, **attributes)[0]

    def test(self, name: str, *inputs: Value, **attributes: Any) -> Value:
        """Adds a node whose result is boolean."""
        return self.ops(name, [torch.bool], *inputs, **attributes)[0]

    def where(self, condition: Value, chosen: Value | float, other: Value | float) -> Value:
        """Adds an elementwise selection. At least one of `chosen` and `other` must be a Value."""
        dtype = next(value.dtype for value in (chosen, other) if isinstance(value, Value))
        if dtype == torch.bool:
            # Few runtimes have Where for booleans.
            parts = (self.apply("And", *pair) for pair in [(condition, chosen), (self.op("Not", condition), other)])
            return self.op("Or", *parts)
        return self.ops("Where", [dtype], condition, self.cast(chosen, dtype), self.cast(other, dtype))[0]

    def apply(self, name: str, x: Value, other: Value | float) -> Value:
        """Adds a binary node. `other` may be a value or a number, and is cast to the type of `x`."""
        return self.op(name, x, self.cast(other, x.dtype))

    def literal(self, tensor: Tensor) -> Value:
        return Value(tensor.dtype, tuple(tensor.shape), constant=tensor)

    def integers(self, values: int | Iterable[int]) -> Value:
        key = (values,) if isinstance(values, int) else (tuple(values),)
        if key not in self._literals:
            self._literals[key] = self.literal(torch.tensor(key[0], dtype=torch.int64, device="cpu"))
        return self._literals[key]

    def number(self, number: float, dtype: Any) -> Value:
        """Returns a literal. With a 16-bit type it may be held in f32, as PyTorch holds Python's numbers there."""
        if not dtype.is_floating_point:
            return self.literal(torch.tensor(number, device="cpu").to(dtype))
        wide = torch.tensor(number, dtype=torch.float64, device="cpu")
        own = wide.to(dtype)
        if dtype.itemsize > 2 or own.item() == number or math.isnan(number):
            return self.literal(own)
        return self.cast(self.literal(wide.float()), dtype)

    def cast(self, x: Value | float, dtype: Any) -> Value:
        if not isinstance(x, Value):
            return self.number(x, dtype)
        if x.dtype == dtype:
            return x
        # Counts and indices pass through floats on their way to a histogram, and no port rounds them there.
        source = x.operand_of("Cast")
        if (
            source is not None
            and x.dtype.itemsize >= 4
            and not (source.dtype.is_floating_point or dtype.is_floating_point)
        ):
            return self.cast(source, dtype)
        # PyTorch's casts to 8 bits do not saturate, except to e4m3fn.
        overflow = (
            {"saturate": 0} if dtype.is_floating_point and dtype.itemsize == 1 and dtype != torch.float8_e4m3fn else {}
        )
        (result,) = self.ops("Cast", [dtype], x, to=format_name(dtype), **overflow)
        result.shape = x.shape
        result.is_chosen |= x.varies and x.dtype.is_floating_point and not dtype.is_floating_point
        return result

    def full(self, shape: Sequence[int], number: Value | float, dtype: Any) -> Value:
        return self.expand(self.cast(number, dtype), shape)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        shape = tuple(shape)
        while x.shape != shape and (source := x.operand_of("Reshape")) is not None:
            x = source
        if x.shape == shape:
            return x
        extents = list(shape)
        if x.count is not None and extents and -1 not in extents:
            # The axis that depends on the data takes whatever is left, so that the graph holds for other choices too.
            free = extents.index(x.count) if x.count in extents else 0
            if 0 not in extents[:free] + extents[free + 1 :]:
                extents[free] = -1
        result = self.op("Reshape", x, self.integers(extents), allowzero=int(-1 not in extents))
        result.shape = None if -1 in shape else shape
        return result

    def expand(self, x: Value, shape: Sequence[int]) -> Value:
        shape = tuple(shape)
        if x.shape == shape:
            return x
        own = (1,) * len(shape) if x.shape is None else (1,) * (len(shape) - x.rank) + x.dims
        result = self.op("Expand", x, self.integers(1 if a == b else a for a, b in zip(shape, own, strict=True)))
        result.shape = shape
        return result

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        order = list(order)
        if (node := x.node) is not None and (source := x.operand_of("Transpose")) is not None:
            x, order = source, [node.attributes["perm"][axis] for axis in order]
        if order == sorted(order):
            return x
        result = self.op("Transpose", x, perm=order)
        result.shape = None if x.shape is None else tuple(x.shape[axis] for axis in order)
        return result

    def slice(self, x: Value, axis: int, start: int, end: int, step: int = 1) -> Value:
        return self.op("Slice", x, *(self.integers([bound]) for bound in (start, end, axis, step)))

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=axis)

    def reduce(self, name: str, x: Value, axes: Iterable[int], keeps: bool = True) -> Value:
        return self.op(name, x, self.integers(axes), keepdims=int(keeps), noop_with_empty_axes=1)

    def copy(self, x: Value) -> Value:
        result = self.op("Identity", x)
        result.shape = x.shape
        return result


def needed_by(roots: Iterable[Value]) -> set[Value]:
    """Returns the values that `roots` depend on. Raises UnsupportedError if one of them cannot be computed."""
    needed, waiting = set(), list(roots)
    while waiting:
        value = waiting.pop()
        if value in needed:
            continue
        if value.refusal:
            raise UnsupportedError(value.refusal)
        needed.add(value)
        if value.node is not None:
            waiting += [x for x in (*value.node.inputs, *value.node.outputs) if x is not None]
    return needed


def _names(values: Sequence[Value], fixed: Mapping[Value, str]) -> dict[Value, str]:
    """A module's result takes the path of its outermost module, with the number of the call if there are several."""
    calls = Counter(path for value in values for path in set(value.modules))
    seen: Counter[str] = Counter()
    names, taken = dict(fixed), set(fixed.values())
    for value in values:
        seen.update(set(value.modules))
        if value.modules and value not in names:
            path = min(reversed(value.modules), key=lambda path: path.count("."))
            name = f"{path}#{seen[path]}" if calls[path] > 1 else path
            if name not in taken:
                taken.add(names.setdefault(value, name))
    uses: Counter[str] = Counter()
    for value in values:
        name = title = value.title or (value.node.op if value.node is not None else "literal")
        while value not in names and (name in taken or name in calls):
            uses[title] += 1
            name = f"{title}_{uses[title]}"
        taken.add(names.setdefault(value, name))
    return names


def finish(
    graph: Graph, inputs: Mapping[str, Value], outputs: Mapping[str, Value], stages: Iterable[Value]
) -> tuple[_core.Graph, dict[Value, str]]:
    """Returns the library's graph of everything that the outputs and stages need, and the name of each value in it."""
    needed = needed_by([*outputs.values(), *stages])
    nodes = [node for node in graph.nodes if node.outputs[0] in needed]
    operands = (x for node in nodes for x in (*node.inputs, *node.outputs) if x is not None)
    values = list(dict.fromkeys([*inputs.values(), *operands]))
    fixed = {value: name for name, value in (*inputs.items(), *outputs.items())}
    names = _names(values, fixed)
    built = _core.Graph()
    numbers: dict[Value | None, int] = {None: -1}
    for value in values:
        constant = None if value.constant is None else tensor_of(value.constant)
        is_stage = bool(value.title or value.modules) or value in fixed
        numbers[value] = built.add_value(names[value], constant, not is_stage, value.modules)
    for node in nodes:
        operand_numbers, results = [numbers[x] for x in node.inputs], [numbers[x] for x in node.outputs]
        opset = _LATER_OPERATORS.get(node.op, _OPSET)
        built.add_node(node.op, opset, operand_numbers, results, node.attributes, *node.origin)
    for add, ends in (built.add_input, inputs), (built.add_output, outputs):
        for value in ends.values():
            add(numbers[value], format_name(value.dtype), value.dims)
    return built, names
