"""The library's arithmetic on arrays, for writing down what a kernel does bit for bit.

A format is a name such as "bf16" or "e4m3", or a type of NumPy, ml_dtypes or PyTorch. Results are NumPy arrays. If
NumPy lacks the format, they hold its values exactly, as float32 or as integers of 8 bits.
"""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from . import _core
from ._arrays import Array, ArrayLike, array_of, borrow, codes_of, format_name, tensor_of
from ._errors import Error, warn_of
from ._sources import Path, path_text, source_of

RoundingMode: TypeAlias = Literal["nearest_even", "nearest_away", "toward_zero"]


def _only_array(trace: _core.Trace) -> Array:
    warn_of(trace.notes)
    return array_of(trace.items()[0][1])


def _name_if_given(format: object) -> str:
    return "" if format is None else format_name(format)


def round_to(
    values: ArrayLike, format: object, *, rounding: RoundingMode = "nearest_even", saturate: bool = False
) -> Array:
    """Rounds each value once onto a format's grid.

    Overflow gives infinity, or NaN if the format has no infinity, or its largest value if it has neither. With
    `saturate` it always gives the largest value, as it does in integer formats.
    """
    return array_of(tensor_of(values).converted(format_name(format), str(rounding), bool(saturate)))


def encode(
    values: ArrayLike, format: object, *, rounding: RoundingMode = "nearest_even", saturate: bool = False
) -> Array:
    """Rounds as `round_to` does, and returns bit patterns as unsigned integers.

    A code of fewer than 8 bits takes the low bits of a byte.
    """
    tensor = tensor_of(values).converted(format_name(format), str(rounding), bool(saturate))
    codes = np.empty(tensor.shape, f"u{_core.bytes_of(tensor.format)}")
    tensor.copy_to(codes)
    return codes


def decode(codes: ArrayLike, format: object) -> Array:
    """Returns the values of bit patterns. These are integers of the format's width, or any integers that fit in it."""
    name = format_name(format)
    view, stored = codes_of(codes)
    if "int" not in stored:
        raise TypeError(f"bit patterns are integers, not {stored}.")
    width = _core.bytes_of(name)
    if view.itemsize != width:
        numbers = view.view(stored)
        view = numbers.astype(f"u{width}")
        if np.any(view != numbers):
            raise Error(f"{numbers[view != numbers].flat[0]} is not a bit pattern of {name}.")
    return array_of(borrow(view, name))


def fma(a: ArrayLike, b: ArrayLike, c: ArrayLike, format: object = "f32", *, flush_to_zero: bool = False) -> Array:
    """Returns a * b + c with one rounding, after broadcasting. `c` is first rounded to the format.

    The factors must be values of f32, unless the format is f64.
    """
    operands = [codes_of(operand) for operand in (a, b, c)]
    shape = np.broadcast_shapes(*(codes.shape for codes, _ in operands))
    left, right, start = (borrow(np.broadcast_to(codes, shape), name) for codes, name in operands)
    reduction = format_name(format), "sequential", True, bool(flush_to_zero)
    return array_of(_core.multiply_add(reduction, left, right, start))


def ordered_sum(
    terms: ArrayLike, format: object = "f32", order: str = "sequential", *, axis: int = -1, flush_to_zero: bool = False
) -> Array:
    """Adds along an axis in a kernel's order, and rounds each running sum to a format.

    Args:
        order: "sequential"; "pairwise"; "lanes:32" for a warp whose lanes each add every 32nd term, and then meet in a
            butterfly; "wide" for f64 with one rounding at the end; or a tree such as "(0+2)+(1+3)".
        flush_to_zero: Whether subnormal sums become zero.
    """
    codes, name = codes_of(terms)
    reduction = format_name(format), str(order), True, bool(flush_to_zero)
    return array_of(_core.sum_rows(reduction, borrow(np.moveaxis(codes, axis, -1), name)))


def ordered_matmul(
    a: ArrayLike,
    b: ArrayLike,
    c: ArrayLike = None,
    *,
    format: object = "f32",
    order: str = "sequential",
    fused: bool = True,
    flush_to_zero: bool = False,
) -> Array:
    """Returns A B + C for shapes [M, K], [K, N] and [M, N], with each dot product summed as by `ordered_sum`.

    A sequential sum starts from C, and any other order adds it last. With `fused`, a product joins its sum without a
    rounding of its own. The factors must be values of f32, unless the format is f64.
    """
    reduction = format_name(format), str(order), bool(fused), bool(flush_to_zero)
    return array_of(_core.multiply(reduction, tensor_of(a), tensor_of(b), None if c is None else tensor_of(c)))


def mma(
    a: ArrayLike,
    b: ArrayLike,
    c: ArrayLike = None,
    *,
    unit: str,
    format: object = None,
    result: object = None,
    scale_a: ArrayLike = None,
    scale_b: ArrayLike = None,
) -> Array:
    """Returns A B + C for shapes [M, K], [K, N] and [M, N], with exactly the bits that a GPU's matrix unit gives.

    Args:
        unit: One of `ulpscope mma list`, such as "hopper".
        format: The operands' format, such as "e4m3", or A's and B's as in "e5m2,e4m3", or "mxfp8", "mxfp4" or "nvfp4".
            By default it is the arrays' own. The arrays hold values of that format, or its bit patterns as integers.
        result: The format of C and the result: f32, or f16 where the unit has it.
        scale_a: Block scales, [M, blocks].
        scale_b: Block scales, [blocks, N].
    """

    def optional(matrix: ArrayLike, role: str) -> _core.Source:
        return _core.source_named("") if matrix is None else source_of(matrix, role)

    matrices = source_of(a, "A"), source_of(b, "B"), optional(c, "C")
    scales = optional(scale_a, "scale_a"), optional(scale_b, "scale_b")
    return _only_array(_core.mma(*matrices, *scales, str(unit), _name_if_given(format), _name_if_given(result)))


def pack(
    values: ArrayLike, layout: Path, *, pad: bool = False, scale: float | None = None, dtype: object = None
) -> Array:
    """Stores a tensor in a layout. A shape or a value that the layout cannot hold is an Error.

    Args:
        layout: One of `ulpscope layout list`, a .toml description, "inverse:NAME", or "FIRST+SECOND".
        pad: Whether to extend the tensor with zeros to whole tiles.
        scale: For a layout that stores scales: what the values are to be multiplied by.
        dtype: The integer format to label the packed bytes with.
    """
    factor = None if scale is None else float(scale)
    return _only_array(_core.pack(path_text(layout), tensor_of(values), bool(pad), factor, _name_if_given(dtype)))


def unpack(packed: ArrayLike, layout: Path, shape: Sequence[int] | None = None) -> Array:
    """Reads a tensor back from a layout. Without `shape`, the unpacked shape is guessed, and a Note is issued."""
    return _only_array(_core.unpack(path_text(layout), tensor_of(packed), None if shape is None else list(shape)))
