"""Decides whether a mutant changes any result, by running it beside the correct kernel.

It shares no code with `check_kernel`, so a gap in the cases of `check_kernel` cannot make a mutant look equivalent.
"""

import inspect
import math
import random
from typing import Any

import torch
import ulpscope

from .kernel import Kernel

TRIALS = 150


def _size(default: int, generator: random.Random) -> int:
    near_a_power = 2 ** generator.randint(0, default.bit_length()) + generator.randint(-1, 1)
    return max(1, generator.choice([default, near_a_power, generator.randint(1, 9), generator.randint(1, 2 * default)]))


def _values(x: Any, generator: random.Random) -> Any:
    values = x.float()
    match generator.choice(["plain", "plain", "offset", "negative", "whole", "sparse", "outliers"]):
        case "offset":
            values = values + generator.choice([-300, -30, -3, 3, 30, 300])
        case "negative":
            values = -values.abs()
        case "whole":
            values = values.round()
        case "sparse":
            values = values * (torch.rand(x.shape) < 0.2)
        case "outliers":
            values = torch.where(torch.rand(x.shape) < 0.02, values * 100, values)
    scale = generator.choice([1, 10 ** generator.uniform(-4, 3)])
    largest = torch.finfo(x.dtype).max
    return (values * scale).clamp(-largest, largest).to(x.dtype)


def _view(x: Any, generator: random.Random) -> Any:
    """Returns the same values as a view into a larger tensor, with its axes in any order."""
    order = generator.sample(range(x.dim()), x.dim())
    cuts = [(x.shape[axis], generator.randint(0, 3), generator.randint(1, 2)) for axis in order]
    whole = torch.randn([start + extent * step for extent, start, step in cuts]).to(x.dtype)
    view = whole[tuple(slice(start, None, step) for _, start, step in cuts)]
    return view.permute([order.index(axis) for axis in range(x.dim())]).copy_(x)


def _trial(kernel: Kernel, seed: int) -> tuple[list[Any], Any]:
    generator = random.Random(seed)
    torch.manual_seed(seed)
    parameters = inspect.signature(kernel.inputs).parameters
    inputs = kernel.inputs(**{name: _size(parameter.default, generator) for name, parameter in parameters.items()})
    gradient = torch.randn(kernel.reference(*inputs).shape).to(inputs[0].dtype)
    tensors = [_values(x, generator) if x.is_floating_point() else x for x in (*inputs, gradient)]
    if seed % 2:
        tensors = [_view(x, generator) if x.is_floating_point() else x for x in tensors]
    return tensors[:-1], tensors[-1]


def largest_difference(correct: Kernel, mutant: Kernel) -> float:
    """Returns the largest difference over all trials, relative to the largest magnitude in either tensor.

    It is 0 for an equivalent mutant, since only the sign of a zero is overlooked. A fault or a NaN makes it infinite.
    """
    largest = 0.0
    for seed in range(TRIALS):
        inputs, gradient = _trial(correct, seed)
        try:
            expected = correct.results(correct.run, inputs, gradient)
        except AssertionError:
            continue
        # An input whose result overflows its type is not a valid one.
        if not all(x.isfinite().all() for x in expected):
            continue
        try:
            actual = mutant.results(mutant.run, inputs, gradient)
        except ulpscope.KernelFault:
            return math.inf
        for got, wanted in zip(actual, expected, strict=True):
            if not got.isfinite().all():
                return math.inf
            if difference := (got.double() - wanted.double()).abs().max().item():
                largest = max(largest, difference / max(got.abs().max().item(), wanted.abs().max().item()))
    return largest
