"""Converts the user's arguments to the library's sources and options."""

import os
import re
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from . import _core
from ._arrays import Array, ArrayLike, array_of, as_real, borrow, codes_of, format_name
from ._errors import Error, warn_of

Path: TypeAlias = str | os.PathLike[str]
# A path in any form that the command takes, an array, or a dict or a tuple of those.
Tensors: TypeAlias = Path | Mapping[str, Any] | tuple[Any, ...] | ArrayLike

OUTPUT = "output"


def is_path(value: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(value, str | bytes | os.PathLike)


def path_text(value: Any) -> str:
    text = os.fsdecode(value)
    if "\0" in text:
        raise Error(f"the path {reprlib.repr(text)} holds a null character.")
    return text


def is_group(value: object) -> TypeGuard[tuple[Any, ...]]:
    """Returns whether a value holds several tensors. A list of numbers, however deeply nested, is a single tensor."""
    return isinstance(value, list | tuple) and not all(map(_is_numbers, value))


def _is_numbers(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_numbers, value))
    return isinstance(value, int | float | np.number | np.bool_)


def leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yields each tensor inside dicts and tuples with its name: x.key, or x, x[1], x[2]. None is skipped."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from leaves(item, f"{name}.{key}" if name else str(key))
    elif is_group(value):
        for index, item in enumerate(value):
            yield from leaves(item, f"{name}[{index}]" if index else name)
    elif value is not None:
        yield name, value


def output_leaves(value: Any, name: str = OUTPUT) -> Iterator[tuple[str, Any]]:
    """Yields the `leaves` of a model's whole result. The keys of a dict are used as names without a prefix."""
    return leaves(value, "" if isinstance(value, Mapping) else name)


def source_of(value: Tensors, role: str, name: str = OUTPUT, *, from_kernel: bool = False) -> _core.Source:
    """Wraps a path or arrays as a source. Messages call it `role`, and a tensor with no name is called `name`.

    With `from_kernel`, arrays are held to the reference's shape and to the type of the stated precision.
    """
    if is_path(value):
        return _core.source_named(path_text(value))
    if value is None:
        raise TypeError(f"{role}: a path, an array or a dict of arrays is needed, not None.")
    trace = _core.Trace()
    names: set[str] = set()
    for key, item in output_leaves(value, name):
        # `load` adds "#2" and so on to a name that repeats, and this restores the original name.
        first = re.sub(r"#\d+$", "", key)
        names.add(own := first if first in names else key)
        try:
            if is_path(item):
                trace.add_from_file(own, path_text(item))
            else:
                trace.add(own, borrow(*codes_of(as_real(item))), from_kernel)
        except (TypeError, Error) as error:
            raise type(error)(f'{role}: "{key}": {error}' if key != name else f"{role}: {error}") from None
    # A tuple is a model's outputs, which have no order of execution.
    return _core.source_in_memory(trace, role, not is_group(value))


def inputs_source(inputs: Tensors, role: str) -> _core.Source:
    """Inputs with no names are taken in the model's order."""
    if not is_path(inputs) and not isinstance(inputs, Mapping):
        inputs = {f"input_{index}": item for index, item in enumerate(inputs if is_group(inputs) else [inputs])}
    return source_of(inputs, role)


def arrays_of(trace: _core.Trace) -> dict[str, Array]:
    warn_of(trace.notes)
    return {name: array_of(tensor) for name, tensor in trace.items()}


def load_inputs(source: Path, parameters: list[str]) -> dict[str, Array]:
    """Loads a model's inputs. A plain number, such as a step, is kept only if the model has a parameter of its name."""
    trace = _core.load(_core.source_named(path_text(source)))
    arrays = arrays_of(trace)
    others = set(trace.plain_numbers) - set(parameters)
    return {name: array for name, array in arrays.items() if name not in others} or arrays


def _words(value: Any) -> list[str]:
    if isinstance(value, bool | np.bool_):
        return [""] if value else []
    if isinstance(value, Mapping):
        return [f"{key}={str(item).lower() if isinstance(item, bool) else item}" for key, item in value.items()]
    if isinstance(value, list | tuple | set | frozenset):
        return [word for item in value for word in _words(item)]
    return [path_text(value if is_path(value) else format_name(value))]


def options_of(keywords: Mapping[str, Any]) -> list[tuple[str, _core.Source]]:
    """Turns keywords into options, as `allow_missing=True` into `--allow-missing`. The library validates them."""
    options = []
    for keyword, value in keywords.items():
        key = "--" + keyword.replace("_", "-")
        if value is None:
            continue
        if keyword in ("inputs", "port_inputs"):
            options.append((key, inputs_source(value, keyword)))
        elif keyword in ("baseline", "weights"):
            options.append((key, source_of(value, keyword)))
        else:
            options += [(key, _core.source_named(word)) for word in _words(value)]
    return options
