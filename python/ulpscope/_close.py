"""`assert_close`: pairs the items of two containers, and compares their attributes. `_mismatch` compares elements.

The arguments, the default tolerances and the verdicts are those of torch.testing.assert_close in PyTorch 2.14.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ._arrays import format_name, is_torch_tensor
from ._mismatch import Tolerance, compare_elements, compare_numbers

# The default rtol and atol of each type. Values of any other type must be equal.
_DEFAULT_TOLERANCES = {
    **dict.fromkeys(["float64", "complex128"], (1e-7, 1e-7)),
    **dict.fromkeys(["float32", "complex64", "qint8", "qint32", "quint8", "quint4x2", "quint2x4"], (1.3e-6, 1e-5)),
    **dict.fromkeys(["float16", "complex32"], (1e-3, 1e-5)),
    "bfloat16": (1.6e-2, 1e-5),
}

# The methods that return a sparse tensor's indices, for each layout.
_SPARSE_INDICES = {
    "torch.sparse_coo": ["_indices"],
    **{f"torch.sparse_{kind}": ["crow_indices", "col_indices"] for kind in ("csr", "bsr")},
    **{f"torch.sparse_{kind}": ["ccol_indices", "row_indices"] for kind in ("csc", "bsc")},
}
_DENSE = "torch.strided"


def _is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _is_array(value: object) -> bool:
    return is_torch_tensor(value) or hasattr(value, "__array__")


def _layout(array: Any) -> str:
    return str(array.layout) if is_torch_tensor(array) else _DENSE


def _device(array: Any) -> str:
    return str(array.device) if is_torch_tensor(array) else "cpu"


def _strides(array: Any) -> tuple[int, ...]:
    return tuple(array.stride() if is_torch_tensor(array) else (stride // array.itemsize for stride in array.strides))


def _scheme(array: Any) -> str:
    return str(array.qscheme()) if is_torch_tensor(array) and array.is_quantized else "none"


def _children(actual: Any, expected: Any) -> list[tuple[Any, Any, Any]] | str | None:
    """Returns (key, actual item, expected item) for each item of two containers.

    It returns a message if their lengths or keys differ, and None if the two are not containers of one kind.
    """
    if _is_sequence(actual) and _is_sequence(expected):
        if len(actual) != len(expected):
            return f"The length of the sequences mismatch: {len(actual)} != {len(expected)}"
        return list(zip(range(len(actual)), actual, expected, strict=True))
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        lacking, extra = [key for key in expected if key not in actual], [key for key in actual if key not in expected]
        if lacking or extra:
            return f"The keys of the mappings do not match: the actual one lacks {lacking}, and adds {extra}."
        return [(key, actual[key], expected[key]) for key in expected]
    if dataclasses.is_dataclass(actual) and not isinstance(actual, type) and type(actual) is type(expected):
        names = [field.name for field in dataclasses.fields(actual) if field.compare]
        pairs = [(name, getattr(actual, name), getattr(expected, name)) for name in names]
        # As in PyTorch, dataclasses that hold no tensors must be equal. In those with tensors, strings must be equal.
        if not any(_holds_arrays(value) for _, value, _ in pairs):
            return [] if actual == expected else f"{actual} != {expected}"
        return [pair for pair in pairs if not (isinstance(pair[1], str) and pair[1] == pair[2])]
    return None


def _holds_arrays(value: Any) -> bool:
    if dataclasses.is_dataclass(value):
        return any(_holds_arrays(getattr(value, field.name)) for field in dataclasses.fields(value))
    if isinstance(value, Mapping) or _is_sequence(value):
        return any(map(_holds_arrays, value.values() if isinstance(value, Mapping) else value))
    return _is_array(value)


@dataclasses.dataclass(frozen=True)
class _Comparison:
    """The settings of one call of `assert_close`. Each comparing method returns a message on failure, or else None."""

    allow_subclasses: bool
    rtol: float | None
    atol: float | None
    equal_nan: bool
    check_device: bool
    check_dtype: bool
    check_layout: bool
    check_stride: bool

    def failures(self, actual: Any, expected: Any, place: str = "") -> Iterator[str]:
        children = _children(actual, expected)
        if isinstance(children, list):
            for key, one, other in children:
                yield from self.failures(one, other, f"{place}[{key!r}]")
        elif failure := children or self._values(actual, expected, place):
            yield f"{failure}\n\nThe failure occurred for item {place}" if place else failure

    def _values(self, actual: Any, expected: Any, place: str) -> str | None:
        both = actual, expected
        if actual is None or expected is None:
            return None if actual is expected else f"None mismatch: {actual} is not {expected}"
        if all(isinstance(value, bool | np.bool_) for value in both):
            return None if actual == expected else f"Booleans mismatch: {actual} is not {expected}"
        if all(isinstance(value, int | float | complex | np.number) for value in both):
            return self._numbers(*(value.item() if isinstance(value, np.number) else value for value in both))
        if all(map(_is_array, both)) and (self.allow_subclasses or type(actual) is type(expected)):
            return self._arrays(*(value if is_torch_tensor(value) else np.asarray(value) for value in both))
        raise TypeError(f"cannot compare {type(actual)} with {type(expected)}{f' at item {place}' if place else ''}.")

    def _tolerance(self, *dtypes: str) -> Tolerance:
        if self.rtol is not None and self.atol is not None:
            return Tolerance(float(self.rtol), float(self.atol), bool(self.equal_nan))
        rtols, atols = zip(*(_DEFAULT_TOLERANCES.get(dtype, (0.0, 0.0)) for dtype in dtypes), strict=True)
        return Tolerance(max(rtols), max(atols), bool(self.equal_nan))

    def _numbers(self, actual: complex, expected: complex) -> str | None:
        if self.check_dtype and type(actual) is not type(expected):
            return f"The (d)types do not match: {type(actual)} != {type(expected)}."
        dtypes = ("int64" if isinstance(value, int) else "float64" for value in (actual, expected))
        return compare_numbers(actual, expected, self._tolerance(*dtypes))

    def _attributes(self, actual: Any, expected: Any) -> str | None:
        attributes: list[tuple[str, bool, Callable[[Any], object]]] = [
            ("shape", True, lambda array: tuple(array.shape)),
            ("qscheme()", True, _scheme),
            ("layout", self.check_layout, _layout),
            ("stride()", self.check_stride and _layout(actual) == _layout(expected) == _DENSE, _strides),
            ("device", self.check_device, _device),
            ("dtype", self.check_dtype, lambda array: format_name(array.dtype)),
        ]
        for name, is_checked, read in attributes:
            if is_checked and read(actual) != read(expected):
                return f"The values for attribute '{name}' do not match: {read(actual)} != {read(expected)}."
        return None

    def _arrays(self, actual: Any, expected: Any) -> str | None:
        if failure := self._attributes(actual, expected):
            return failure
        if "meta" in (_device(actual), _device(expected)):
            return None
        dtypes = [format_name(array.dtype) for array in (actual, expected)]
        tolerance = self._tolerance(*dtypes)
        if all(dtype.startswith("float8") for dtype in dtypes) and not tolerance.is_exact:
            return "As in PyTorch, 8-bit floats take only rtol=0 and atol=0. To allow a step, use ulpscope.diff(ulp=1)."
        layout = _layout(actual)
        if layout == _DENSE or layout != _layout(expected):
            return compare_elements(actual, expected, tolerance)
        for method in _SPARSE_INDICES.get(layout, []):
            indices = getattr(actual, method)(), getattr(expected, method)()
            if indices[0].shape != indices[1].shape or compare_elements(*indices, Tolerance(0, 0, False)):
                return f"The sparse tensors specify different elements: their {method.strip('_')} are not equal."
        values = "_values" if actual.is_sparse else "values"
        return compare_elements(getattr(actual, values)(), getattr(expected, values)(), tolerance)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Asserts that |actual - expected| <= atol + rtol * |expected| everywhere, as torch.testing.assert_close does.

    It needs no PyTorch, does not copy arrays in main memory, and on failure says where and how they differ.

    Args:
        actual: An array, a tensor or a number, or sequences, mappings and dataclasses of them.
        expected: The reference, in the same structure. A NumPy array may be compared with a PyTorch tensor.
        allow_subclasses: If false, two arrays must be of the very same class.
        rtol: Give both tolerances or neither. By default 1e-7 for f64, 1.3e-6 for f32, 1e-3 for f16, 1.6e-2 for bf16,
            and otherwise 0.
        atol: By default 1e-7 for f64, 1e-5 for f32, f16 and bf16, and otherwise 0.
        equal_nan: Whether NaN is close to NaN.
        check_device: Whether the devices must be the same.
        check_dtype: Whether the types must be the same. If not, both are promoted as in PyTorch.
        check_layout: Whether a sparse tensor differs from a dense one.
        check_stride: Whether the strides must be the same.
        msg: The message of a failure, or a function that is given the usual one.

    Raises:
        AssertionError: If they are not close.
        TypeError: If they cannot be compared.
        ValueError: If only one tolerance is given, or one is negative.
    """
    __tracebackhide__ = True
    if (rtol is None) != (atol is None):
        raise ValueError("Both 'rtol' and 'atol' must be either specified or omitted.")
    if rtol is not None and atol is not None and not (rtol >= 0 and atol >= 0):
        raise ValueError(f"rtol and atol cannot be negative, but are {rtol} and {atol}.")
    comparison = _Comparison(
        allow_subclasses, rtol, atol, equal_nan, check_device, check_dtype, check_layout, check_stride
    )
    for failure in comparison.failures(actual, expected):
        raise AssertionError(msg(failure) if callable(msg) else failure if msg is None else msg)
