"""The tables of operators, by PyTorch's names. An operator's lowering is tried first, and then its decomposition.

A lowering takes the graph, PyTorch's own result, and the arguments with values in place of tensors. It returns a value
for each result, or None to leave the call to the next table.

A decomposition takes PyTorch's own result and the arguments, and computes that result again with simpler operators,
which are traced. This package's decompositions take precedence over PyTorch's own.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

import torch
from torch._C import DispatchKey
from torch._decomp import decomposition_table

Function = Callable[..., Any]
_F = TypeVar("_F", bound=Function)

LOWERINGS: dict[str, Function] = {}
DECOMPOSITIONS: dict[str, Function] = {}
COMPLEX_DECOMPOSITIONS: dict[str, Function] = {}
# The lowerings that also take complex tensors, as real ones with a last axis of 2.
TAKES_COMPLEX: set[str] = set()
# These stand for operators that also change their arguments. Each returns the arguments' new values, and then the
# operator's results.
FUNCTIONAL_FORMS: dict[str, Function] = {}

# A random operator draws no numbers if one of these arguments is zero or false.
_SWITCHES = ("dropout_p", "train", "training")


def _registrar(table: dict[str, Function]) -> Callable[[str], Callable[[_F], _F]]:
    def with_names(names: str) -> Callable[[_F], _F]:
        def register(function: _F) -> _F:
            table.update(dict.fromkeys(names.split(), function))
            return function

        return register

    return with_names


# These decorators take names with spaces between them. A plain name stands for all of an operator's overloads, and a
# name such as "max.dim" for one overload.
lowers = _registrar(LOWERINGS)
decomposes = _registrar(DECOMPOSITIONS)
decomposes_complex = _registrar(COMPLEX_DECOMPOSITIONS)


class Rule:
    """All that the tracer needs to know of one overload of an operator."""

    def __init__(self, operator: Any) -> None:
        self.operator = operator
        self.name: str = operator.overloadpacket.__name__
        self.title = f"{operator.namespace}.{self.name}"
        self.is_foreign = operator.namespace not in ("aten", "prims")
        self._arguments = operator._schema.arguments
        self.lowering = self._entry(LOWERINGS)
        self.takes_complex = self.name in TAKES_COMPLEX
        # The operator's definition in terms of other operators, which can run in its place.
        self.composite: Function | None = getattr(operator, "impl_aten", None)
        if self.lowering is None and self._entry(DECOMPOSITIONS) is None:
            self.composite = self.composite or self._kernel(DispatchKey.CompositeImplicitAutograd)
        # A kernel that may itself call operators, as that of a custom operator in Python does.
        self.kernel = self._kernel(DispatchKey.CompositeExplicitAutograd)
        if self.is_foreign:
            self.kernel = self.kernel or self._kernel(DispatchKey.CPU)
        # A change of shape alone writes nothing.
        is_reshaping = torch.Tag.inplace_view in operator.tags
        self._written = [] if is_reshaping else [argument.name for argument in self._arguments if argument.is_write]
        if is_reshaping:
            self.kernel = None
        self.functional = self._entry(FUNCTIONAL_FORMS) or self._functional()

    def _entry(self, table: dict[str, Function]) -> Function | None:
        if self.operator.namespace != "aten":
            return None
        return table.get(f"{self.name}.{self.operator._overloadname}") or table.get(self.name)

    def _kernel(self, key: Any) -> Function | None:
        has_one = torch._C._dispatch_has_kernel(self.operator.name()) and self.operator.has_kernel_for_dispatch_key(key)
        is_native = has_one and torch._C._dispatch_has_kernel_for_dispatch_key(self.operator.name(), key)
        return partial(self.operator._op_dk, key) if is_native else None

    def _functional(self) -> Function | None:
        """Returns the out-of-place form of an in-place or `out=` operator, if there is one."""
        outs = [argument.name for argument in self._arguments if argument.is_out]
        if not self._written or self.is_foreign or len(self._written) > max(len(outs), 1):
            return None
        name = self.name if outs else self.name.replace("__i", "__") if "__" in self.name else self.name[:-1]
        if (packet := getattr(torch.ops.aten, name, None)) is None or not (outs or self.name.endswith("_")):
            return None
        return lambda *args, **kwargs: packet(*args, **{key: x for key, x in kwargs.items() if key not in outs})

    def bound(self, args: Any, kwargs: Any) -> dict[str, Any]:
        given = {argument.name: value for argument, value in zip(self._arguments, args, strict=False)}
        return {**{argument.name: argument.default_value for argument in self._arguments}, **given, **kwargs}

    def written(self, args: Any, kwargs: Any) -> list[Any]:
        if self.name == "native_batch_norm" and args[5]:
            # Its schema does not say that it updates the running statistics.
            return list(args[3:5])
        return [self.bound(args, kwargs)[name] for name in self._written]

    def is_random(self, args: Any, kwargs: Any) -> bool:
        if torch.Tag.nondeterministic_seeded not in self.operator.tags:
            return False
        arguments = self.bound(args, kwargs)
        return all(arguments.get(name) not in (0, False) for name in _SWITCHES)

    def decomposition(self, is_complex: bool) -> Function | None:
        own = (self._entry(COMPLEX_DECOMPOSITIONS) if is_complex else None) or self._entry(DECOMPOSITIONS)
        theirs = decomposition_table.get(self.operator) or self.kernel
        if own is not None or theirs is None:
            return own
        return lambda _, *args, **kwargs: theirs(*args, **kwargs)


@cache
def rule_for(operator: Any) -> Rule:
    return Rule(operator)
