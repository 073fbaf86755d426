"""A kernel beside its reference, and how to run either of them."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import triton

Function = Callable[..., Any]


def jit(function: Function) -> Any:
    """Compiles a Triton kernel once for all sizes, strides and alignments, since each compilation is slow."""
    parameters = inspect.signature(function).parameters.values()
    return triton.jit(function, do_not_specialize=[p.name for p in parameters if p.annotation is p.empty])


def normal(dtype: Any, *shapes: Sequence[int]) -> tuple[Any, ...]:
    return tuple(torch.randn(*shape).to(dtype) for shape in shapes)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, kernel: "Kernel", *inputs: Any) -> Any:
        result = kernel.forward(*inputs)
        results = result if isinstance(result, tuple) else (result,)
        context.kernel = kernel
        context.save_for_backward(*inputs, *results)
        return results[0]

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        return None, *context.kernel.backward(gradient, *context.saved_tensors)


@dataclass(frozen=True)
class Kernel:
    # This is the host function. If there is a backward, it may return statistics for that after its output.
    forward: Function
    reference: Function
    # It takes sizes by keyword, and its defaults give the example input.
    inputs: Callable[..., tuple[Any, ...]]
    # It takes the output's gradient, the inputs and what `forward` returned, and returns a gradient for each input.
    backward: Function | None = None

    @property
    def name(self) -> str:
        return self.forward.__name__

    def run(self, *inputs: Any) -> Any:
        return _Differentiable.apply(self, *inputs) if self.backward else self.forward(*inputs)

    def results(self, function: Function, inputs: Sequence[Any], gradient: Any) -> list[Any]:
        """Returns the output of `function`, and then the gradients of its inputs if this kernel has a backward."""
        if self.backward is None:
            return [function(*inputs)]
        leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
        output = function(*leaves)
        return [output.detach(), *torch.autograd.grad(output, [x for x in leaves if x.requires_grad], gradient)]
