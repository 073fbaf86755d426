"""Converts between the user's arrays and the library's tensors."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core

Array: TypeAlias = NDArray[Any]
# Whatever numpy.asarray takes, or a PyTorch tensor on any device.
ArrayLike: TypeAlias = Any

# The NumPy type that holds each format's values exactly. A format that is not listed uses float32.
_NUMPY_TYPES = {
    "f64": "float64",
    "f16": "float16",
    "bool": "bool",
    **{f"i{bits}": f"int{max(bits, 8)}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{max(bits, 8)}" for bits in (2, 4, 8, 16, 32, 64)},
}


def is_torch_tensor(value: object) -> bool:
    """Tests for a tensor without importing PyTorch, which is already loaded if any tensor exists."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def format_name(format: object) -> str:
    """Returns the name of a format that is given as a string, or as a type of NumPy, ml_dtypes or PyTorch."""
    return np.dtype(format).name if isinstance(format, type | np.dtype) else str(format).removeprefix("torch.")


def _torch_codes(tensor: Any) -> tuple[Array, str]:
    torch = sys.modules["torch"]
    if tensor.is_meta or tensor.is_nested or tensor.is_complex():
        kind = "meta" if tensor.is_meta else "nested" if tensor.is_nested else "complex"
        raise TypeError(f"a tensor of real numbers is needed, not a {kind} one.")
    tensor = tensor.detach().cpu()
    tensor = (tensor.dequantize() if tensor.is_quantized else tensor.to_dense()).resolve_neg()
    integers = getattr(torch, f"int{8 * tensor.element_size()}")
    return tensor.view(integers).numpy(force=True), format_name(tensor.dtype)


def codes_of(value: ArrayLike) -> tuple[Array, str]:
    """Returns a view of an array's bit patterns as integers of the same width, and the name of their format."""
    if is_torch_tensor(value):
        return _torch_codes(value)
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise TypeError("a mask would be ignored. Say what stands under it, as in `array.filled(0)`.")
    array = np.asarray(value)
    # This lists the kinds to refuse, since the types of ml_dtypes have kinds that NumPy does not define.
    if array.dtype.kind in "cmMOSTU" or array.dtype.names:
        found = f"an array of {array.dtype}" if isinstance(value, np.ndarray) else type(value).__name__
        raise TypeError(f"an array of real numbers is needed, not {found}.")
    if array.itemsize not in (1, 2, 4, 8):
        raise TypeError(f"{array.dtype} is not supported. The widest format is float64.")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return array.view(f"u{array.itemsize}"), array.dtype.name


def as_real(value: ArrayLike) -> ArrayLike:
    """Puts the parts of a complex array along a new last axis, as the file readers do. Other values are unchanged."""
    if is_torch_tensor(value) and value.is_complex():
        return sys.modules["torch"].view_as_real(value.detach().resolve_conj())
    if isinstance(value, np.ndarray) and value.dtype.kind == "c":
        return np.stack([value.real, value.imag], -1)
    return value


def borrow(codes: Array, format: str) -> _core.Tensor:
    """Wraps an array as a tensor. It is copied only if a stride is negative or not a whole number of elements."""
    if any(stride < 0 or stride % codes.itemsize for stride in codes.strides):
        codes = codes.copy()
    return _core.borrow(codes, format)


def tensor_of(value: ArrayLike) -> _core.Tensor:
    return borrow(*codes_of(value))


def array_of(tensor: _core.Tensor) -> Array:
    """Returns a new array with exactly the tensor's values.

    It is a copy, since a view of a mapped file would crash the process if the port rewrote that file.
    """
    dtype = _NUMPY_TYPES.get(tensor.format, "float32")
    array = np.empty(tensor.shape, dtype)
    tensor.converted(dtype, "nearest_even", False).copy_to(array)
    return array
