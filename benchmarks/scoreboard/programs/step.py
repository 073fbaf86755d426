"""A step is written twice, as ONNX nodes and as PyTorch calls, around the same random sizes and weights."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ..runtime import Tensors
from .graph import Graph
from .kernels import Kernels

T = TypeVar("T")


@dataclass(frozen=True)
class Step:
    reference: Callable[[Graph, str], str]
    port: Callable[[Kernels, Tensor], Tensor]
    # The inner values that are outputs of the program, beside the result of its last step.
    outputs: tuple[str, ...] = ()
    # Whether the elements of each row of the outputs may come in any order.
    unordered: bool = False


def single(value: float) -> float:
    """Rounds a constant to f32, so that PyTorch in f64 uses the very number that the ONNX file holds."""
    return float(np.float32(value))


def rms(x: Tensor) -> float:
    return float(x.double().square().mean().sqrt())


class Draw:
    """The random choices of one program. A step sees the exact matrix that it will get, and scales itself to it."""

    def __init__(self, random: Random, shape: tuple[int, int], on_grid: bool) -> None:
        self.random = random
        self.inputs: Tensors = {}
        self._generator = torch.Generator().manual_seed(random.getrandbits(63))
        self._on_grid = on_grid
        # The program's input, and then the result of each step so far, in f64.
        self.earlier = [self.input("x", self.normal(*shape)).double()]

    @property
    def x(self) -> Tensor:
        return self.earlier[-1]

    @property
    def rows(self) -> int:
        return int(self.x.shape[0])

    @property
    def columns(self) -> int:
        return int(self.x.shape[1])

    @property
    def size(self) -> float:
        return rms(self.x)

    def choice(self, *options: T) -> T:
        return self.random.choice(options)

    def normal(self, *shape: int, deviation: float = 1.0, mean: float = 0.0) -> Tensor:
        """In a program that is on the grid, both 16-bit formats hold these values exactly, like a checkpoint's."""
        values = torch.randn(shape, generator=self._generator) * deviation + mean
        return values.bfloat16().half().float() if self._on_grid else values

    def integers(self, low: int, high: int, *shape: int) -> Tensor:
        """Draws from `low` up to `high`, both included."""
        return torch.randint(low, high + 1, shape, generator=self._generator)

    def projection(self, columns: int, gain: float = 1.0) -> Tensor:
        """Draws a matrix whose product with the step's input has an RMS of about `gain`."""
        return self.normal(self.columns, columns, deviation=gain / self.size / self.columns**0.5)

    def input(self, name: str, value: Tensor) -> Tensor:
        """Makes a tensor an input of the graph, where it would otherwise be a constant."""
        self.inputs[f"{name}{len(self.inputs)}" if name in self.inputs else name] = value
        return value
