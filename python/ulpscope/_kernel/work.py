"""Estimates how many elements the reference computes, which may grow with the square or the cube of a size."""

import contextlib
import math
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..torch._call import own_copy
from . import parameters
from .case import Case
from .inputs import seeded
from .sample import KernelUnderTest


class _ElementCounter(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **kwargs or {})
        self.elements += sum(x.numel() for x in tree_leaves(result) if isinstance(x, Tensor))
        return result


def _elements_computed(subject: KernelUnderTest, sizes: Mapping[str, int]) -> int:
    state = {name: tensor.detach().clone() for name, tensor in parameters.state_of(subject.reference).items()}
    with seeded(0), sdpa_kernel(SDPBackend.MATH), _ElementCounter() as counting:
        call, tensors = subject.inputs.call(Case(sizes))
        arguments = call.with_tensors({name: tensor.detach().clone() for name, tensor in tensors.items()}, own_copy)
        parameters.call_with_state(subject.reference, state, *arguments)
    return max(int(counting.elements), 1)


def estimator(subject: KernelUnderTest) -> Callable[[Mapping[str, int]], float]:
    """Assumes that the work grows with a whole power of each size, and measures that power at twice the size."""
    defaults = subject.inputs.sizes
    elements, powers = _elements_computed(subject, defaults), dict.fromkeys(defaults, 1)
    for name, default in defaults.items():
        # If the reference refuses the doubled size, the power stays 1.
        with contextlib.suppress(Exception):
            growth = _elements_computed(subject, {**defaults, name: 2 * default}) / elements
            powers[name] = max(1, math.ceil(math.log2(growth) - 0.1))
    return lambda sizes: float(elements * math.prod((sizes[name] / defaults[name]) ** powers[name] for name in sizes))
