"""The arithmetic of one PyTorch port: its format, where it rounds, the order of its sums, and its fault if any."""

from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from ..runtime import DTYPES, Tensors

T = TypeVar("T")


@dataclass(frozen=True)
class Style:
    """The choices that a correct port is free to make."""

    # A fused step computes in f32 and rounds its result once. Otherwise every PyTorch call rounds.
    fused: bool = False
    # Norms, softmax and activations are written out as their formulas, in place of PyTorch's own kernels.
    textbook: bool = False
    # Sums run backwards and in parts, and scatters take their terms backwards.
    reordered: bool = False
    # Which of several equal scores a top-k ranks highest: the "first", the "last", or the one that PyTorch picks.
    ties: str = "pytorch"


STYLES = {
    "eager": Style(),
    "textbook": Style(textbook=True, ties="first"),
    "fused": Style(fused=True),
    "reordered": Style(fused=True, textbook=True, reordered=True, ties="last"),
}
# The f64 run that errors are measured from breaks ties as ONNX does.
EXACT = Style(ties="first")


class Kernels:
    """What one step of one port computes with."""

    def __init__(self, style: Style, precision: str, earlier: list[Tensor], fault: str | None = None) -> None:
        self.style = style
        # The program's input, and then the result of each step so far.
        self.earlier = earlier
        self.inner_values: Tensors = {}
        # A step declares a fault by asking whether it is planted, so a correct run lists them all.
        self.possible_faults: list[str] = []
        self._fault = fault
        self._stored = DTYPES[precision]
        self._wide = torch.promote_types(self._stored, torch.float32)

    def has(self, fault: str) -> bool:
        if fault not in self.possible_faults:
            self.possible_faults.append(fault)
        return fault == self._fault

    def pick(self, correct: T, **faulty: T) -> T:
        """Returns the alternative that is named for the planted fault, or else the correct one."""
        planted = [value for fault, value in faulty.items() if self.has(fault)]
        return planted[0] if planted else correct

    def store(self, x: Tensor) -> Tensor:
        return x.to(self._stored) if x.is_floating_point() else x

    def load(self, x: Tensor) -> Tensor:
        """Rounds an input or a weight to the port's format, and converts it to the type that the step computes in."""
        return self.store(x).to(self._wide) if self.style.fused and x.is_floating_point() else self.store(x)

    def widen(self, x: Tensor) -> Tensor:
        return x.to(self._wide)

    def inner(self, name: str, value: Tensor) -> Tensor:
        """Dumps a value inside the step. A fused step goes on from the value as it was before the dump rounded it."""
        self.inner_values[name] = self.store(value)
        return value

    def sum(self, x: Tensor, axis: int = -1, divisor: int = 1) -> Tensor:
        """Accumulates and divides in f32, as PyTorch's `sum` and `mean` do in 16 bits."""
        parts = x.flip(axis).chunk(13, axis) if self.style.reordered else [x]
        total: Tensor = sum(part.sum(axis, keepdim=True, dtype=self._wide) for part in parts)
        return (total / divisor).to(x.dtype)

    def mean(self, x: Tensor, axis: int = -1) -> Tensor:
        return self.sum(x, axis, x.shape[axis])

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        if not self.style.reordered:
            return a @ b
        return sum(p @ q for p, q in zip(a.flip(-1).chunk(3, -1), b.flip(-2).chunk(3, -2), strict=True))

    def softmax(self, x: Tensor) -> Tensor:
        if not self.style.textbook:
            return x.softmax(-1)
        powers = (x - x.amax(-1, keepdim=True)).exp()
        return powers / self.sum(powers)

    def top_k(self, x: Tensor, count: int, ordered: bool = True) -> tuple[Tensor, Tensor]:
        if self.style.ties == "pytorch":
            indices = x.topk(count, sorted=ordered).indices
        elif self.style.ties == "first":
            indices = x.argsort(dim=-1, descending=True, stable=True)[:, :count]
        else:
            indices = x.argsort(dim=-1, stable=True)[:, -count:]
            indices = indices.flip(-1) if ordered else indices
        return x.gather(-1, indices), indices

    def index_add(self, base: Tensor, rows: Tensor, terms: Tensor) -> Tensor:
        if self.style.reordered:
            rows, terms = rows.flip(0), terms.flip(0)
        return base.index_add(0, rows, terms)
