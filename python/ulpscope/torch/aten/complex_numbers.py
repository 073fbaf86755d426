"""Complex arithmetic by its real and imaginary parts, and Fourier transforms."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._graph import Graph, Value
from .table import COMPLEX_DECOMPOSITIONS, TAKES_COMPLEX, decomposes_complex, lowers

aten = torch.ops.aten


def _parts(z: Any) -> tuple[Any, Any]:
    if not isinstance(z, Tensor):
        return z.real, z.imag
    if not z.is_complex():
        return z, torch.zeros_like(z)
    real, imaginary = torch.view_as_real(z.conj() if z.is_conj() else z).unbind(-1)
    return real, -imaginary if z.is_conj() else imaginary


def _is_complex(z: Any) -> bool:
    return z.is_complex() if isinstance(z, Tensor) else isinstance(z, complex)


@decomposes_complex("complex")
def _joined(out: Tensor, real: Tensor, imaginary: Tensor) -> Tensor:
    parts = [part.to(out.dtype.to_real()).expand(out.shape) for part in (real, imaginary)]
    return torch.view_as_complex(torch.stack(parts, -1).contiguous())


def _linear(name: str, *operands: int) -> Callable[..., Tensor]:
    """Decomposes an operator that treats the real and imaginary parts alike.

    `operands` are the positions of its data.
    """

    def part_of(argument: Any, index: int) -> Any:
        return [part_of(item, index) for item in argument] if isinstance(argument, list) else _parts(argument)[index]

    def decompose(out: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if any(map(_is_complex, kwargs.values())):
            raise NotImplementedError
        kwargs.pop("dtype", None)
        calls = ([part_of(x, index) if at in operands else x for at, x in enumerate(args)] for index in range(2))
        return _joined(out, *(getattr(aten, name)(*arguments, **kwargs) for arguments in calls))

    return decompose


_OF_ONE = "neg sum mean cumsum cat flip repeat gather index index_select triu tril unfold_backward"
_DATA = dict.fromkeys(_OF_ONE.split(), (0,)) | dict.fromkeys(["add", "sub", "rsub"], (0, 1))
_DATA |= {"where": (1, 2), "masked_fill": (0, 2), "constant_pad_nd": (0, 2), "index_put": (0, 2), "scatter_add": (0, 3)}
COMPLEX_DECOMPOSITIONS.update({name: _linear(name, *operands) for name, operands in _DATA.items()})


@decomposes_complex("_to_copy")
def _converted(out: Tensor, z: Any, **_: Any) -> Tensor:
    return _joined(out, *_parts(z)) if out.is_complex() else _parts(z)[0]


@decomposes_complex("copy")
def _copied(out: Tensor, _: Tensor, z: Tensor, *__: Any) -> Tensor:
    return _converted(out, z).expand(out.shape)


@decomposes_complex("full full_like new_full fill scalar_tensor")
def _filled(out: Tensor, *args: Any, **_: Any) -> Tensor:
    return _joined(out, *(torch.ones((), dtype=out.dtype.to_real(), device=out.device) * x for x in _parts(args[-1])))


COMPLEX_DECOMPOSITIONS.update(dict.fromkeys(["ones", "ones_like", "new_ones"], lambda out, *_, **__: _filled(out, 1)))


def _bilinear(multiply: Callable[[Any, Any], Tensor]) -> Callable[..., Tensor]:
    def decompose(out: Tensor, z: Any, w: Any) -> Tensor:
        (a, b), (c, d) = _parts(z), _parts(w)
        if not _is_complex(w):
            return _joined(out, multiply(a, c), multiply(b, c))
        if not _is_complex(z):
            return _joined(out, multiply(a, c), multiply(a, d))
        return _joined(out, multiply(a, c) - multiply(b, d), multiply(a, d) + multiply(b, c))

    return decompose


decomposes_complex("mul")(_bilinear(lambda a, b: a * b))
decomposes_complex("mm bmm mv dot")(_bilinear(torch.matmul))


@decomposes_complex("div")
def _div(out: Tensor, z: Any, w: Any, rounding_mode: None = None) -> Tensor:
    (a, b), (c, d) = _parts(z), _parts(w)
    if not _is_complex(w):
        return _joined(out, a / c, b / c)
    size = c * c + d * d
    return _joined(out, (a * c + b * d) / size, (b * c - a * d) / size)


@decomposes_complex("polar")
def _polar(out: Tensor, size: Tensor, angle: Tensor) -> Tensor:
    return _joined(out, size * angle.cos(), size * angle.sin())


def _size(z: Tensor) -> Tensor:
    return torch.hypot(*_parts(z))


def _angle(z: Tensor) -> Tensor:
    return torch.atan2(*reversed(_parts(z)))


@decomposes_complex("pow.Tensor_Scalar")
def _pow(out: Tensor, z: Tensor, exponent: float) -> Tensor:
    return z * z if exponent == 2 else _polar(out, _size(z) ** exponent, _angle(z) * exponent)


COMPLEX_DECOMPOSITIONS.update(
    {
        "abs": lambda _, z: _size(z),
        "angle": lambda _, z: _angle(z),
        "sgn": lambda out, z: _joined(out, *(torch.where(_size(z) == 0, 0, part / _size(z)) for part in _parts(z))),
        "exp": lambda out, z: _polar(out, _parts(z)[0].exp(), _parts(z)[1]),
        "log": lambda out, z: _joined(out, _size(z).log(), _angle(z)),
        "sqrt": lambda out, z: _pow(out, z, 0.5),
        "reciprocal": lambda out, z: _div(out, 1, z),
        "_conj_physical": lambda out, z: _joined(out, _parts(z)[0], -_parts(z)[1]),
        "eq": lambda _, z, w: (_parts(z)[0] == _parts(w)[0]) & (_parts(z)[1] == _parts(w)[1]),
        "ne": lambda _, z, w: (_parts(z)[0] != _parts(w)[0]) | (_parts(z)[1] != _parts(w)[1]),
    }
)
TAKES_COMPLEX.update(["_fft_c2c", "_fft_r2c", "_fft_c2r"])


def _transform(g: Graph, x: Value, axis: int, length: int | None = None, **attributes: int) -> Value:
    return g.op("DFT", x, None if length is None else g.integers(length), g.integers(axis), **attributes)


def _normalised(g: Graph, x: Value, count: int, normalisation: int, is_inverse: bool) -> Value:
    """PyTorch divides by 1, by the root of the count or by the count. ONNX's inverse has divided by the count."""
    factor = (count if is_inverse else 1) / count ** (normalisation / 2)
    return x if factor == 1 else g.apply("Mul", x, factor)


@lowers("_fft_c2c")
def _fft(g: Graph, out: Tensor, x: Value, axes: list[int], normalisation: int, is_forward: bool) -> Value:
    for axis in axes:
        x = _transform(g, x, axis, inverse=int(not is_forward))
    return _normalised(g, x, math.prod(out.shape[axis] for axis in axes), normalisation, not is_forward)


@lowers("_fft_r2c")
def _rfft(g: Graph, _: Tensor, x: Value, axes: list[int], normalisation: int, is_onesided: bool) -> Value:
    y = _transform(g, g.reshape(x, [*x.dims, 1]), axes[-1], onesided=int(is_onesided))
    for axis in axes[:-1]:
        y = _transform(g, y, axis)
    return _normalised(g, y, math.prod(x.dims[axis] for axis in axes), normalisation, False)


@lowers("_fft_c2r")
def _irfft(g: Graph, out: Tensor, x: Value, axes: list[int], normalisation: int, length: int) -> Value:
    for axis in axes[:-1]:
        x = _transform(g, x, axis, inverse=1)
    y = g.reshape(_transform(g, x, axes[-1], length, inverse=1, onesided=1), out.shape)
    return _normalised(g, y, math.prod(out.shape[axis] for axis in axes), normalisation, True)
