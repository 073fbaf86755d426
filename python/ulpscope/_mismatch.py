"""Finds the elements of two arrays that are not close, and writes the failure message.

A message opens as PyTorch's does, since tests and people search for those words.
"""

import cmath
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._arrays import Array, borrow, codes_of, format_name, is_torch_tensor
from ._report import Report
from ._sources import options_of, source_of


class Tolerance(NamedTuple):
    rtol: float
    atol: float
    equal_nan: bool

    @property
    def is_exact(self) -> bool:
        return self.rtol == 0 and self.atol == 0

    def heading(self, subject: str) -> str:
        return f"{subject} are not {'equal' if self.is_exact else 'close'}!\n"

    def allowing(self, limit: float) -> str:
        return "" if self.is_exact else f" (up to {limit} allowed)"


class _Mismatches(NamedTuple):
    total: int
    absolute: float
    absolute_index: int
    relative: float
    relative_index: int


def _scalar_message(actual: complex, expected: complex, tolerance: Tolerance) -> str:
    distance = abs(actual - expected)
    return (
        f"{tolerance.heading('Scalars')}\nExpected {expected} but got {actual}.\n"
        f"Absolute difference: {distance}{tolerance.allowing(tolerance.atol)}\n"
        f"Relative difference: {distance / abs(expected) if expected else math.inf}{tolerance.allowing(tolerance.rtol)}"
    )


def compare_numbers(actual: complex, expected: complex, tolerance: Tolerance) -> str | None:
    if actual == expected or (tolerance.equal_nan and cmath.isnan(actual) and cmath.isnan(expected)):
        return None
    distance = abs(actual - expected)
    if math.isfinite(distance) and distance <= tolerance.atol + tolerance.rtol * abs(expected):
        return None
    return _scalar_message(actual, expected, tolerance)


def _dense(array: Any) -> Any:
    if not is_torch_tensor(array):
        return array
    return array.detach().cpu().dequantize() if array.is_quantized else array.detach().cpu().to_dense()


def _axes_in_memory(array: Array) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def _real_mismatches(actual: Any, expected: Any, tolerance: Tolerance) -> _Mismatches:
    sides = codes_of(actual), codes_of(expected)

    def search(axes: list[int]) -> _Mismatches:
        one, other = (borrow(codes.transpose(axes), format) for codes, format in sides)
        return _Mismatches(*_core.mismatches(one, other, *tolerance))

    # Transposed and channels-last arrays are many times quicker to read in the order of their memory. Only a failure
    # needs the order of their indices.
    by_index = list(range(actual.ndim))
    first, second = (_axes_in_memory(codes) for codes, _ in sides)
    if first == second != by_index and (found := search(first)).total == 0:
        return found
    return search(by_index)


def _complex_mismatches(actual: Any, expected: Any, tolerance: Tolerance) -> _Mismatches:
    """Compares in NumPy, since the library has no complex formats."""
    is_double = any(format_name(array.dtype) in ("float64", "complex128") for array in (actual, expected))
    dtype = "complex128" if is_double else "complex64"

    def widened(array: Any) -> Array:
        if is_torch_tensor(array):
            array = array.to(getattr(sys.modules["torch"], dtype)).numpy(force=True)
        return np.asarray(array, dtype).ravel()

    a, e = widened(actual), widened(expected)
    with np.errstate(all="ignore"):
        distance = np.abs(a - e)
        is_close = (a == e) | (np.isfinite(distance) & (distance <= tolerance.atol + np.abs(tolerance.rtol * e)))
        wrong = np.flatnonzero(~(is_close | (tolerance.equal_nan & np.isnan(a) & np.isnan(e))))
        if wrong.size == 0:
            return _Mismatches(0, 0, 0, 0, 0)
        absolute, relative = distance[wrong], distance[wrong] / np.abs(e[wrong])
    first, second = int(wrong[absolute.argmax()]), int(wrong[relative.argmax()])
    return _Mismatches(wrong.size, float(absolute.max()), first, float(relative.max()), second)


def _coordinates(index: int, array: Any) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(index, tuple(array.shape))))


def _patterns(actual: Any, expected: Any, tolerance: Tolerance) -> list[str]:
    rtol, atol = (min(limit, sys.float_info.max) for limit in tolerance[:2])
    sides = [("REFERENCE", source_of(expected, "reference")), ("PORT", source_of(actual, "port"))]
    stage = Report(_core.diff_without_pictures(sides + options_of({"rtol": rtol, "atol": atol}))).stages[0]
    lines = [f"Pattern: {cause.detail}" for cause in stage.causes]
    if stage["nan_in_both"] and not tolerance.equal_nan:
        lines.append(f"NaNs on both sides: {stage['nan_in_both']}. Only equal_nan=True lets them pass.")
    if stage["unequal"] > stage["non_finite_mismatches"]:
        lines.append(
            f"Over all finite elements: mean error {stage.mean_error:.3g}, relative RMS {stage.relative_rms:.3g}."
        )
    return lines


def compare_elements(actual: Any, expected: Any, tolerance: Tolerance) -> str | None:
    """Compares two arrays of the same shape. Returns the failure message, or None if they are close."""
    actual, expected = _dense(actual), _dense(expected)
    is_complex = any("complex" in str(array.dtype) for array in (actual, expected))
    found = (_complex_mismatches if is_complex else _real_mismatches)(actual, expected, tolerance)
    if found.total == 0:
        return None
    if actual.ndim == 0:
        return _scalar_message(actual.item(), expected.item(), tolerance)

    size = math.prod(actual.shape)
    worst = _coordinates(found.absolute_index, actual)
    return "\n".join(
        [
            tolerance.heading("Tensor-likes"),
            f"Mismatched elements: {found.total} / {size} ({found.total / size:.1%})",
            f"Greatest absolute difference: {found.absolute} at index {worst}{tolerance.allowing(tolerance.atol)}",
            f"Greatest relative difference: {found.relative} at index {_coordinates(found.relative_index, actual)}"
            + tolerance.allowing(tolerance.rtol),
            "",
            f"At index {worst}: expected {expected[worst].item()} but got {actual[worst].item()}.",
            *([] if is_complex else _patterns(actual, expected, tolerance)),
        ]
    )
