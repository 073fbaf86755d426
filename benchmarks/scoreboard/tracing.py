"""Watches a PyTorch model as it runs: keeps the results of its modules, and intercepts the functions that it calls."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .exports import OUTPUT
from .runtime import Tensors
from .small_models import rotary

# The functions that can be intercepted, each with the names of its leading parameters.
PARAMETERS = {
    functional.avg_pool2d: "input kernel_size stride padding ceil_mode count_include_pad divisor_override",
    functional.conv2d: "input weight bias stride padding dilation groups",
    functional.embedding: "input weight",
    functional.gelu: "input",
    functional.group_norm: "input num_groups weight bias eps",
    functional.interpolate: "input",
    functional.layer_norm: "input normalized_shape weight bias eps",
    functional.linear: "input weight bias",
    functional.log_softmax: "input",
    functional.pad: "input pad mode value",
    functional.relu: "input",
    functional.rms_norm: "input normalized_shape weight eps",
    functional.scaled_dot_product_attention: "query key value attn_mask",
    functional.silu: "input",
    rotary: "query key positions base",
    torch.add: "input other",
    torch.cat: "tensors dim",
    torch.mul: "input other",
    torch.tanh: "input",
}
_OPERATORS = {Tensor.add: torch.add, Tensor.add_: torch.add, Tensor.mul: torch.mul}


class Call(SimpleNamespace):
    """The arguments of an intercepted call, by name. Calling it runs the real function, with some of them changed."""

    __slots__ = ("function", "module")

    def __init__(self, function: Callable[..., Any], module: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.function = function
        self.module = module

    def __call__(self, **changes: Any) -> Any:
        return self.function(**vars(self) | changes)

    def get(self, name: str) -> Any:
        return vars(self).get(name)


# Returns a result to use instead of the real one, or None.
Interceptor = Callable[[Call], Any]


@dataclass(frozen=True)
class Trace:
    """In the order of execution, so the model's output is last."""

    stages: Tensors
    # The modules, such as dropouts and containers, that only pass on a result which is there under another name too.
    repeats: frozenset[str]


class _Tracer(TorchFunctionMode):
    def __init__(self, intercept: Interceptor) -> None:
        super().__init__()
        self.intercept = intercept
        self.modules: list[str] = []
        self.stages: Tensors = {}
        # Each result as it was returned, with the count of in-place changes that it had seen by then.
        self.originals: dict[str, tuple[Tensor, int]] = {}
        self.repeats: set[str] = set()
        self.newest: Tensor | None = None

    def holders(self, value: Tensor) -> list[str]:
        return [name for name, (kept, version) in self.originals.items() if kept is value and version == value._version]

    def enter(self, name: str, _module: nn.Module, _arguments: Any) -> None:
        self.modules.append(name)

    def leave(self, name: str, module: nn.Module, _arguments: Any, result: Any) -> None:
        self.modules.pop()
        value = result if isinstance(result, Tensor) else result[0]
        if self.holders(value) or isinstance(module, nn.Dropout | nn.Identity):
            self.repeats.add(name)
        else:
            self.newest = value
        self.originals[name] = value, value._version
        self.stages[name] = value.clone(memory_format=torch.contiguous_format)

    def __torch_function__(self, function: Any, _types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        call = self.describe(function, arguments, keywords or {})
        replacement = None if call is None else self.intercept(call)
        return function(*arguments, **keywords or {}) if replacement is None else replacement

    def describe(self, function: Any, arguments: Any, keywords: dict[str, Any]) -> Call | None:
        function = _OPERATORS.get(function, function)
        if function is torch.addmm:  # GPT-2's linear layer
            function, arguments = functional.linear, (arguments[1], arguments[2].T, arguments[0])
        if function is torch.add and arguments[1] is self.newest:  # so `input` is the branch, and `other` skips it
            arguments = arguments[::-1]
        if function not in PARAMETERS:
            return None
        names = PARAMETERS[function].split()[: len(arguments)]
        return Call(function, self.modules[-1], **dict(zip(names, arguments, strict=True)), **keywords)


def trace(model: nn.Module, inputs: Tensors, intercept: Interceptor = lambda _call: None) -> Trace:
    tracer = _Tracer(intercept)
    hooks = []
    for name, module in model.named_modules():
        hooks.append(module.register_forward_pre_hook(partial(tracer.enter, name or OUTPUT)))
        hooks.append(module.register_forward_hook(partial(tracer.leave, name or OUTPUT)))
    try:
        with torch.no_grad(), tracer:
            output = model(*inputs.values())
    finally:
        for hook in hooks:
            hook.remove()
    stages = {
        name: value for name, value in tracer.stages.items() if name not in set(tracer.holders(output)) - {OUTPUT}
    }
    return Trace(stages, frozenset(tracer.repeats - {OUTPUT}))
