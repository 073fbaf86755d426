"""Follows a run of PyTorch operator by operator, and writes down the graph that computes the same."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor
from torch._ops import HigherOrderOperator
from torch.utils._python_dispatch import TorchDispatchMode

from ._graph import Graph, UnsupportedError, Value, needed_by
from ._memory import Memory, is_strided
from .aten import Rule, rule_for

# A choice is identified by its module, its operator, and how often that operator has run in that module. This key stays
# the same when an earlier choice changes how often other modules run.
ChoiceKey = tuple[str, str, int]

# The refusal of a random operator's result starts with these words.
RANDOM = "random numbers"

# The position of the axis among the arguments of each ranking operator.
_RANKINGS = {"topk": 2, "sort": 1, "max": 1, "min": 1}
_CHOICES = {*_RANKINGS, "argmax", "argmin", "eq", "ge", "gt", "le", "lt", "_local_scalar_dense"}
_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parents[1]))


@cache
def _file_of(code: CodeType) -> str:
    """Returns the name of a user's source file, or "" for code inside PyTorch or this package."""
    is_ours = code.co_filename.startswith(_LIBRARIES) or not code.co_filename.endswith(".py")
    return "" if is_ours else Path(code.co_filename).name


def _tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return [x for item in value for x in _tensors_in(item)] if isinstance(value, list | tuple) else []


class Tracer(TorchDispatchMode):
    """Every operator really runs, so the model sees PyTorch's own results, except for the choices in `forced`."""

    supports_higher_order_operators = True

    def __init__(self, forced: Mapping[ChoiceKey, Tensor], sorts_stably: bool) -> None:
        super().__init__()
        self.graph = Graph()
        self.memory = Memory(self.graph)
        # The paths of the modules that are running, innermost last.
        self.modules = [""]
        # Each ranking and comparison, with its outcomes in this run.
        self.choices: dict[Value, tuple[ChoiceKey, Tensor]] = {}
        # The truth values that Python has read, and so may have branched on.
        self.conditions: dict[ChoiceKey, tuple[Value, bool]] = {}
        # Whether Python has seen something that other choices would change, such as an index or a shape.
        self.holds_for_one_branch = False
        # The first line that took floating-point results out of PyTorch.
        self.escape = ""
        # Whether a sort has put equal integers in an order that a stable one would not.
        self.has_unstable_sort = False
        self._forced = forced
        self._sorts_stably = sorts_stably
        self._calls: Counter[tuple[str, str]] = Counter()
        self._is_paused = False
        self._has_drawn = False
        self._open: list[tuple[Any, bool]] = []
        self._outermost: FrameType | None = None
        self._forward_origins: dict[int, tuple[str, str]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise the first operator imports the compiler, which takes seconds.
        return False

    def trace(self, body: Callable[[], Any]) -> Any:
        self._outermost = sys._getframe()
        try:
            with self:
                return body()
        finally:
            self._outermost = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        was_paused, self._is_paused = self._is_paused, True
        try:
            yield
        finally:
            self._is_paused = was_paused

    def line(self) -> str:
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame is not self._outermost:
            if file := _file_of(frame.f_code):
                return f"{file}:{frame.f_lineno}"
            frame = frame.f_back
        return ""

    def see_escape(self, tensor: Tensor) -> None:
        """Notes that Python reads a tensor's values without an operator, as through NumPy."""
        with self.paused():
            value = self.memory.read(tensor)
        self._require_no_draw([value])
        self.holds_for_one_branch |= value.is_chosen
        if value.varies and tensor.is_floating_point():
            self.escape = self.escape or self.line() or "one line"

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._is_paused:
            return operator(*args, **kwargs)
        # A subclass of Tensor turns the call into plain ones, which come back here.
        if any(kind.__torch_dispatch__ is not Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented
        if isinstance(operator, HigherOrderOperator):
            return self._follow_functions(operator, args, kwargs)
        rule = rule_for(operator)
        if self._open:
            return self._follow(rule, args, kwargs)
        self.graph.origin = self._origin()
        result = self._follow(rule, args, kwargs)
        for tensor in filter(self.memory.knows, _tensors_in(result)):
            value = self.memory.read(tensor)
            # A view of a weight is no stage.
            if value.node is not None and (value.varies or not operator.is_view):
                value.title = value.title or rule.name.strip("_")
        return result

    def _origin(self) -> tuple[str, str]:
        """A step of a backward pass takes the origin of its forward step."""
        if (step := torch._C._current_autograd_node()) is not None and not torch.is_grad_enabled():
            return self._forward_origins.get(step._sequence_nr(), self.graph.origin)
        origin = self.modules[-1], self.line()
        self._forward_origins.setdefault(torch.autograd._get_sequence_nr() - 1, origin)
        return origin

    def _within(self, key: tuple[Any, bool], function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Calls a decomposition or a kernel, and traces the operators that it runs."""
        self._open.append(key)
        try:
            with self:
                return function(*args, **kwargs)
        finally:
            self._open.pop()

    def _follow(self, rule: Rule, args: Any, kwargs: Any) -> Any:
        if rule.composite is not None:
            with self:
                return rule.composite(*args, **kwargs)
        if rule.is_random(args, kwargs):
            return self._follow_draw(rule, args, kwargs)
        operands = _tensors_in([args, list(kwargs.values())])
        if written := [tensor for tensor in _tensors_in(rule.written(args, kwargs)) if is_strided(tensor)]:
            return self._follow_write(rule, written, args, kwargs)
        values = [self.memory.read(tensor) for tensor in operands]
        result = rule.operator(*args, **kwargs)
        if rule.name == "sort" and not kwargs.get("stable") and not operands[0].is_floating_point():
            self.holds_for_one_branch |= values[0].is_chosen
            result = self._settle_order(result, rule.bound(args, kwargs))
        key = self._choice_key(rule) if not self._open and rule.name in _CHOICES else None
        if key is not None and key in self._forced:
            result = self._with_outcomes(self._forced[key], rule, result, args)
        tensors = _tensors_in(result)
        if not tensors:
            self._require_no_draw(values)
            self.holds_for_one_branch |= isinstance(result, int) and any(value.is_chosen for value in values)
            if key is not None and isinstance(result, bool) and values[0].is_chosen:
                self.conditions[key] = values[0], result
            return result
        first_node = len(self.graph.nodes)
        results = [x for x in result if x is not None] if isinstance(result, tuple | list) else tensors
        for tensor, value in zip(results, self._values_of(rule, result, operands, args, kwargs), strict=False):
            if isinstance(tensor, Tensor) and value is not None:
                self.memory.bind(tensor, value)
                self.holds_for_one_branch |= value.count is not None and value.is_chosen
        if key is not None and not tensors[-1].is_floating_point():
            self._record_choice(key, first_node, tensors[-1])
        return result

    def _follow_functions(self, operator: Any, args: Any, kwargs: Any) -> Any:
        """Traces a higher-order operator, which takes functions as arguments."""
        with self:
            if operator.name() == "cond":
                return args[1 if args[0] else 2](*args[3])
            if operator.name() == "flex_attention":
                return sys.modules["torch._higher_order_ops.flex_attention"].sdpa_dense(*args, **kwargs)
        raise UnsupportedError(f"the operator {operator.name()} at {self.line()}")

    def _follow_draw(self, rule: Rule, args: Any, kwargs: Any) -> Any:
        """Marks a random operator's results as not computable, which is an error only if a stage needs them.

        A layer may draw initial weights that are overwritten before they are used.
        """
        self._has_drawn = True
        written = _tensors_in(rule.written(args, kwargs))
        for tensor in written:
            self.memory.protect(tensor)
        result = rule.operator(*args, **kwargs)
        fresh = [x for x in _tensors_in(result) if not self.memory.knows(x)]
        for tensors, keep in (written, self.memory.write), (fresh, self.memory.bind):
            for tensor in tensors:
                keep(tensor, Value(tensor.dtype.to_real(), refusal=f"{RANDOM} with {rule.title}"))
        return result

    def _require_no_draw(self, values: list[Value]) -> None:
        """Raises UnsupportedError if values that Python reads, and may branch on, depend on random numbers."""
        if self._has_drawn:
            needed_by(values)

    def _values_of(self, rule: Rule, result: Any, operands: list[Tensor], args: Any, kwargs: Any) -> list[Value | None]:
        """Returns a value for each result that is not None.

        The list is empty for a view that can be read from its storage.
        """
        results = list(result) if isinstance(result, tuple | list) else [result]
        tensors = _tensors_in(result)
        if rule.name == "lift_fresh" and self.escape and tensors[0].is_floating_point() and tensors[0].numel() > 1:
            self.memory.read(tensors[0]).refusal = f"values that went through NumPy or a list, from {self.escape} on"
        is_complex = any(tensor.is_complex() for tensor in (*operands, *tensors))
        is_view = all(map(self.memory.knows, tensors))
        if is_view and (rule.lowering is None or is_complex or any(tensor.is_neg() for tensor in tensors)):
            return []
        made: Any = None
        if not all(map(is_strided, operands + tensors)):
            made = self._refused(f"{rule.title} on a sparse, nested or quantised tensor", results)
        elif not any(tensor.numel() for tensor in tensors) and not self._counts(rule, operands):
            made = [self._empty(tensor) for tensor in results]
        elif rule.lowering is not None and (rule.takes_complex or not is_complex):
            out = torch.view_as_real(result) if is_complex and tensors[0].is_complex() else result
            named = {key: self._read(value) for key, value in kwargs.items()}
            made = rule.lowering(self.graph, out, *self._read(args), **named)
        if made is None:
            made = [None] * len(results) if is_view else self._decomposed(rule, is_complex, result, args, kwargs)
        pairs = zip(results, made if isinstance(made, tuple | list) else [made], strict=True)
        return [self._typed(value, tensor) for tensor, value in pairs if tensor is not None]

    def _counts(self, rule: Rule, operands: list[Tensor]) -> bool:
        return rule.name == "nonzero" or any(self.memory.read(tensor).count is not None for tensor in operands)

    def _read(self, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [self._read(item) for item in argument]
        return self.memory.read(argument) if isinstance(argument, Tensor) else argument

    def _typed(self, value: Value | None, tensor: Any) -> Value | None:
        if value is None or not isinstance(tensor, Tensor):
            return None
        return self.graph.cast(value, tensor.dtype.to_real() if tensor.is_complex() else tensor.dtype)

    def _empty(self, tensor: Tensor | None) -> Value | None:
        if tensor is None:
            return None
        return self.graph.literal((torch.view_as_real(tensor) if tensor.is_complex() else tensor).detach().clone())

    def _refused(self, what: str, results: list[Any]) -> list[Value | None]:
        where = f" at {self.graph.origin[1]}" if self.graph.origin[1] else ""
        return [Value(x.dtype.to_real(), refusal=what + where) if isinstance(x, Tensor) else None for x in results]

    def _decomposed(self, rule: Rule, is_complex: bool, result: Any, args: Any, kwargs: Any) -> list[Value | None]:
        results = list(result) if isinstance(result, tuple | list) else [result]
        title = f"{rule.title} on complex numbers" if is_complex else rule.title
        decomposition = rule.decomposition(is_complex)
        # Some decompositions end in the very operator that they stand for.
        if decomposition is None or (rule, is_complex) in self._open:
            return self._refused(title, results)
        try:
            twins = self._within((rule, is_complex), decomposition, result, *args, **kwargs)
        except (RuntimeError, NotImplementedError, AssertionError, IndexError, TypeError, ValueError):
            return self._refused(f"{title} with these arguments", results)
        values = []
        for tensor, twin in zip(results, twins if isinstance(twins, tuple | list) else [twins], strict=True):
            fits = isinstance(tensor, Tensor) and isinstance(twin, Tensor) and twin.shape == tensor.shape
            value = self.memory.read(twin) if fits and twin.is_complex() == tensor.is_complex() else None
            # An opaque native kernel returns memory that no traced operator has written.
            is_known = value is not None and not value.is_blank and (value.node or not rule.is_foreign or value.varies)
            values.append(value if is_known else self._refused(title, [tensor])[0])
        return values

    def _follow_write(self, rule: Rule, written: list[Tensor], args: Any, kwargs: Any) -> Any:
        for tensor in written:
            self.memory.protect(tensor)
        if rule.is_foreign and rule.kernel is not None:
            return self._within((rule, False), rule.kernel, *args, **kwargs)
        if rule.functional is None:
            values = self._refused(rule.title, written)
            result = rule.operator(*args, **kwargs)
            fresh = [x for x in _tensors_in(result) if not self.memory.knows(x)]
            values += self._refused(rule.title, fresh)
        else:
            twins = _tensors_in(self._within((rule, False), rule.functional, *args, **kwargs))
            values = [self.memory.read(twin) for twin in twins]
            result = rule.operator(*args, **kwargs)
            fresh = [x for x in _tensors_in(result) if not self.memory.knows(x)]
        for index, (tensor, value) in enumerate(zip(written + fresh, values, strict=False)):
            assert value is not None
            if tensor.is_complex() and value.shape == tuple(tensor.shape):
                value = Value(value.dtype, refusal=f"{rule.title} from real to complex numbers")
            typed = self._typed(value, tensor)
            assert typed is not None
            (self.memory.write if index < len(written) else self.memory.bind)(tensor, typed)
        return result

    def _settle_order(self, result: Any, arguments: dict[str, Any]) -> Any:
        stable = torch.sort(arguments["self"], dim=arguments["dim"], descending=arguments["descending"], stable=True)
        self.has_unstable_sort |= not torch.equal(stable.indices, result[1])
        return tuple(stable) if self._sorts_stably else result

    def _choice_key(self, rule: Rule) -> ChoiceKey:
        self._calls[self.modules[-1], rule.name] += 1
        return self.modules[-1], rule.name, self._calls[self.modules[-1], rule.name]

    def _record_choice(self, key: ChoiceKey, first_node: int, outcomes: Tensor) -> None:
        for node in self.graph.nodes[first_node:]:
            scores = node.inputs[0] if node.inputs else None
            if scores is not None and scores.dtype.is_floating_point and not node.outputs[-1].dtype.is_floating_point:
                self.choices[node.outputs[-1]] = key, outcomes.clone()
                return

    @staticmethod
    def _with_outcomes(outcomes: Tensor, rule: Rule, result: Any, args: Any) -> Any:
        if isinstance(result, bool):
            return bool(outcomes)
        last = result[-1] if isinstance(result, tuple) else result
        if not isinstance(last, Tensor) or last.numel() != outcomes.numel():
            return result
        outcomes = outcomes.reshape(last.shape).to(last, copy=True)
        if not isinstance(result, tuple):
            return outcomes
        scores, position = args[0], _RANKINGS[rule.name]
        axis = args[position] if len(args) > position else -1
        indices = outcomes if outcomes.dim() == scores.dim() else outcomes.unsqueeze(axis)
        return scores.gather(axis, indices).reshape(last.shape), outcomes
