"""Makes the kernel's arguments from the user's `inputs`, at any sizes."""

import inspect
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._errors import Error
from ..torch._call import Call
from . import values
from .case import Case


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds each generator that `inputs` may draw from, and restores its state afterwards."""
    states = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        torch.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])


def _default_sizes(function: Callable[..., Any]) -> dict[str, int]:
    parameters = inspect.signature(function).parameters.values()
    for parameter in parameters:
        is_named = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if is_named and parameter.default is parameter.empty:
            raise Error(f"give {parameter.name} a default in `inputs`, as in lambda {parameter.name}=64: ...")
    return {each.name: each.default for each in parameters if type(each.default) is int and each.default > 0}


def _resampled(example: Tensor, shape: list[int]) -> Tensor:
    if list(example.shape) == shape:
        return example
    drawn = example.detach().reshape(-1)[torch.randint(example.numel(), shape)]
    if not values.is_blank(example):
        # The random factor keeps an element that is drawn twice from making a tie.
        drawn = drawn * (1 - 0.1 * torch.rand(shape)).to(example.device)
    result = torch.empty_permuted(shape, example.dim_order(), dtype=example.dtype, device=example.device)
    return result.copy_(drawn).requires_grad_(example.requires_grad)


class Inputs:
    """The user's `inputs`, given either as a function of sizes or as example arguments.

    Attributes:
        sizes: The default of each size that may vary.
        free: The names of the tensors that may take other values.
    """

    def __init__(self, reference: Callable[..., Any], inputs: Any, keep: Iterable[str]) -> None:
        self._reference, self._function = reference, inputs if callable(inputs) else None
        self.sizes = _default_sizes(inputs) if self._function else {}
        with seeded(0):
            self.example = Call.of(reference, inputs() if self._function else inputs)
        self.free = [name for name, x in self.example.tensors.items() if values.is_free(x) and name not in keep]
        if not self._function:
            self.sizes = self._sizes_of_examples()

    def _sizes_of_examples(self) -> dict[str, int]:
        """Infers the sizes from example tensors, taking equal extents to be one size.

        An extent stays fixed if something else may depend on it, such as an index, a kept tensor or an integer
        argument.
        """
        tensors = self.example.tensors
        if any(not x.is_floating_point() and x.dtype != torch.bool for x in tensors.values()):
            return {}
        numbers: list[Any] = []
        self.example.with_tensors(tensors, numbers.append)
        fixed = {0, 1} | {extent for name, x in tensors.items() if name not in self.free for extent in x.shape}
        names: dict[int, str] = {}
        for name, tensor in tensors.items():
            for axis, extent in enumerate(tensor.shape):
                if extent not in fixed and not any(type(n) is int and n > 0 and n % extent == 0 for n in numbers):
                    names.setdefault(extent, f"{name}.shape[{axis}]")
        return {name: extent for extent, name in names.items()}

    def call(self, case: Case) -> tuple[Call, Mapping[str, Tensor]]:
        """Returns the arguments at the case's sizes, and the tensors among them. Call this under `seeded`."""
        if self._function:
            call = Call.of(self._reference, self._function(**case.sizes))
            return call, call.tensors
        extents = {self.sizes[name]: size for name, size in case.sizes.items()}
        tensors = self.example.tensors.items()
        return self.example, {name: _resampled(x, [extents.get(n, n) for n in x.shape]) for name, x in tensors}
