"""How much the reference computes at some sizes, which may grow with their square."""

import math
from collections.abc import Mapping
from typing import Any

from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..torch._call import own_copy
from . import parameters
from .case import Case
from .inputs import seeded
from .sample import Subject


class _Counting(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, operator: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **kwargs or {})
        self.elements += sum(x.numel() for x in tree_leaves(result) if isinstance(x, Tensor))
        return result


def elements_computed(subject: Subject, sizes: Mapping[str, int]) -> float:
    """Infinite if those sizes are refused."""
    state = {name: tensor.detach().clone() for name, tensor in parameters.state_of(subject.reference).items()}
    try:
        with seeded(0), sdpa_kernel(SDPBackend.MATH):
            call, tensors = subject.inputs.call(Case(sizes))
            arguments = call.with_tensors({name: tensor.detach().clone() for name, tensor in tensors.items()}, own_copy)
            with _Counting() as counting:
                parameters.call_with_state(subject.reference, state, *arguments)
    except Exception:
        return math.inf
    return float(counting.elements)
