"""Transforms a tensor's values into the kinds that reveal bugs.

Each new value is a function of the old one. So equal elements stay equal, and a symmetric matrix or a table that
repeats itself keeps that structure.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .case import GIVEN
from .layouts import like, storage_of

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
# If more than this fraction of a tensor is zero, the zeros are kept as structure, as in a triangle or in padding.
_STRUCTURAL_ZEROS = 0.1


class ValueKind(NamedTuple):
    # The description, which completes the sentence "the values are ...".
    text: str
    # The function takes the values, their RMS, and a random number in [0, 1) for each. Equal values get equal numbers.
    change: Callable[[Tensor, float, Tensor], Tensor]
    # Whether the values keep their usual size and variety.
    is_plain: bool = False
    # At a tie or a zero, many functions have a kink, where any gradient between the two sides is right.
    has_gradient: bool = True


def _signed(x: Tensor, chance: Tensor) -> Tensor:
    return torch.where(chance < 0.5, x, -x)


def _scaled(factor: float) -> ValueKind:
    return ValueKind(f"times {factor:g}", lambda x, _, chance: _signed(x, chance) * factor)


def _shifted(deviations: float) -> ValueKind:
    return ValueKind(f"moved by {deviations:g} times their size", lambda x, rms, _: x + deviations * rms)


def _replace_some(x: Tensor, chance: Tensor, fraction: float, others: Tensor | float) -> Tensor:
    """Replaces about this fraction of the elements, and always at least one."""
    return torch.where(chance <= max(fraction, float(chance.min())), others, x)


def _special(text: str, value: float) -> ValueKind:
    return ValueKind(
        text, lambda x, _, chance: _replace_some(x, chance, 0.2 / math.sqrt(len(x)), value), has_gradient=False
    )


# The most revealing kinds come first. A factor of 100 makes an exponential overflow f32, and a factor of 3,000 makes a
# square overflow f16. The small factors bring a variance near the usual epsilons. The lowest values lie below a mask of
# -1e4.
FINITE = {
    GIVEN: ValueKind("as given", lambda x, *_: x, is_plain=True),
    "signed": ValueKind("of both signs", lambda x, _, chance: _signed(x, chance), is_plain=True),
    "negative": ValueKind("all negative", lambda x, rms, _: -x.abs() - rms, is_plain=True),
    "positive": ValueKind("all positive", lambda x, *_: x.abs(), is_plain=True),
    "times 100": _scaled(100),
    "times 0.003": _scaled(0.003),
    "minus 200": _shifted(-200),
    "times 5": _scaled(5),
    "outliers": ValueKind("mixed with outliers", lambda x, _, chance: _replace_some(x, chance, 0.005, 100 * x)),
    "ties": ValueKind(
        "full of ties", lambda x, rms, chance: (_signed(x, chance) / rms).round() * rms, has_gradient=False
    ),
    "plus 10": _shifted(10),
    "times 0.03": _scaled(0.03),
    "sparse": ValueKind("half zeros", lambda x, _, chance: _replace_some(x, chance, 0.5, 0.0), has_gradient=False),
    "times 3000": _scaled(3000),
    "times 0.0003": _scaled(0.0003),
    "plus 200": _shifted(200),
    "minus 10": _shifted(-10),
    "minus 20000": _shifted(-20000),
    "times 20": _scaled(20),
    "zeros": ValueKind("all zero", lambda x, *_: torch.zeros_like(x), has_gradient=False),
}
NON_FINITE = {
    "-inf": _special("mixed with -inf", -math.inf),
    "nan": _special("mixed with NaN", math.nan),
    "inf": _special("mixed with inf", math.inf),
}
KINDS = FINITE | NON_FINITE


def is_float(tensor: Tensor) -> bool:
    return tensor.dtype in _FLOATS


def is_blank(tensor: Tensor) -> bool:
    """Returns whether the tensor is all zeros or all ones, like an untrained bias or gain that has no effect."""
    return is_float(tensor) and bool((tensor == 0).all() or (tensor == 1).all())


def is_free(tensor: Tensor) -> bool:
    """Returns whether a tensor may take other values.

    Indices, lengths, masks, and probabilities or their logarithms may not, since other values would be invalid.
    """
    if not is_float(tensor) or tensor.numel() == 0 or not tensor.isfinite().all():
        return False
    if tensor.numel() < 8 or is_blank(tensor):
        return True
    x = tensor.detach().float()
    is_mask = bool(((x == x.min()) | (x == x.max())).all() and (x == 0).any())
    is_distribution = any(bool(p.min() >= 0 and ((p.sum(-1) - 1).abs() < 0.03).all()) for p in (x, x.exp()))
    return not is_mask and not is_distribution


def fresh(tensor: Tensor) -> Tensor:
    """Adds noise in [-0.5, 0.5) to a tensor of all zeros or all ones. Ones stay positive, as a variance must."""
    if not is_blank(tensor):
        return tensor
    storage = storage_of(tensor)
    return like(tensor, (storage + (torch.rand(storage.shape) - 0.5).to(storage.device)).to(storage.dtype))


def changed(tensor: Tensor, kind: str) -> Tensor:
    if kind == GIVEN or tensor.numel() == 0:
        return tensor
    old = storage_of(tensor).cpu().double()
    distinct, places = old.unique(return_inverse=True)
    rms = float(tensor.detach().double().square().mean().sqrt()) or 1.0
    new = KINDS[kind].change(old, rms, torch.rand(len(distinct))[places])
    if (old == 0).double().mean() > _STRUCTURAL_ZEROS:
        new = new.where(old != 0, 0)
    return like(tensor, new.to(tensor.device, tensor.dtype))


def nudge(tensor: Tensor, last_bits: int) -> None:
    """XORs each finite, non-zero f32 or f64 number with `last_bits`, in place.

    Narrower numbers are left alone, since they are exact in a kernel's arithmetic.
    """
    if tensor.element_size() >= 4:
        storage = storage_of(tensor)
        bits = storage.view(torch.int32 if tensor.element_size() == 4 else torch.int64)
        bits ^= last_bits * (storage.isfinite() & (storage != 0)).to(bits.dtype)
