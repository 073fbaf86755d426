"""One traced run of a module or a function, with its stages named."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from .. import _core
from .._errors import Error, reason_of, warn_of
from ._call import Call, own_copy
from ._graph import UnsupportedError, Value, finish
from ._outputs import (
    GRADIENT,
    NamedTensors,
    StageLog,
    model_outputs,
    model_results,
    title_of,
    watch_gradients,
    watch_modules,
    with_own_gradients,
)
from ._state import state_kept
from ._tracer import RANDOM, ChoiceKey, Tracer

DIFF_ADVICE = (
    "Or give PyTorch's own results to `ulpscope.diff`, which needs no graph; `ulpscope.torch.record` collects those of "
    "a module."
)

# A run changes a module's hooks and attributes for a while, and several threads may share the module.
_ONE_AT_A_TIME = threading.RLock()
_ESCAPES = {Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.__dlpack__}
_RECURRENT = {torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu}


@dataclass(frozen=True)
class TraceRequest:
    """The model and the call to trace, and how the run is to be steered."""

    model: Callable[..., Any]
    call: Call
    # The port's gradients, by the names that `record` gives. The gradients of the outputs start a backward pass.
    gradients: Mapping[str, Any] = field(default_factory=dict)
    forced: Mapping[ChoiceKey, Tensor] = field(default_factory=dict)
    sorts_stably: bool = False
    # Whether the model is run in eval mode, except for its batch norms.
    is_in_eval_mode: bool = False

    @property
    def title(self) -> str:
        return title_of(self.model)

    @property
    def modules(self) -> list[tuple[str, nn.Module]]:
        return list(self.model.named_modules()) if isinstance(self.model, nn.Module) else []

    @property
    def parameters(self) -> NamedTensors:
        return list(self.model.named_parameters()) if isinstance(self.model, nn.Module) else []


class _PlainKernels(TorchFunctionMode):
    """Steers PyTorch away from fused kernels that hide their steps, and reports tensors read into NumPy or lists.

    While any such mode is on, PyTorch also leaves out the fast paths of its transformer layers, which skip padding.
    """

    def __init__(self, see_escape: Callable[[Tensor], None]) -> None:
        super().__init__()
        self._see_escape = see_escape

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with ExitStack() as choices:
            if function in _ESCAPES:
                self._see_escape(args[0])
            elif function in _RECURRENT:
                choices.enter_context(torch.backends.cudnn.flags(enabled=False))
                choices.callback(torch._C._set_mkldnn_enabled, torch._C._get_mkldnn_enabled())
                torch._C._set_mkldnn_enabled(False)
            elif function is torch._C._nn.scaled_dot_product_attention and args and not args[0].is_cpu:
                choices.enter_context(sdpa_kernel(SDPBackend.MATH))
            return function(*args, **kwargs or {})


def _plain(tensor: Tensor) -> Tensor:
    """Unwraps the tensors that a module returns inside the transforms of `torch.func`."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor


class TracedRun:
    """Runs the model once, and leaves it and its inputs as they were.

    Attributes:
        inputs: The graph's inputs, by name.
        results: What PyTorch itself computed for each stage.
        result_values: The value of the graph that stands for each of `results`.
    """

    def __init__(self, request: TraceRequest) -> None:
        self.request = request
        self.tracer = Tracer(request.forced, request.sorts_stably)
        self.inputs: dict[str, Tensor] = {}
        self._input_values: dict[str, Value] = {}
        self._outputs: dict[str, Value] = {}
        self._stages: list[Value] = []
        self._log = StageLog()
        self.results = self._log.tensors
        self.result_values: dict[str, Value] = {}
        self._thread = threading.get_ident()
        with _ONE_AT_A_TIME, state_kept(request.model), ExitStack() as self._cleanup:
            self._cleanup.callback(self.tracer.memory.restore)
            self._prepare()
            self._watch()
            copies = {name: self._input(name, tensor) for name, tensor in request.call.tensors.items()}
            with _PlainKernels(self.tracer.see_escape):
                self.tracer.trace(lambda: self._run(copies))
        self.graph, self.names = self.graph_of(self._outputs, self._stages)
        # This is the coarsest type of 16 bits or more that PyTorch computed in. Rounding to a narrower type counts as
        # part of the model's definition.
        dtypes = {value.dtype for value in self.names if value.constant is None}
        self.dtype = next((x for x in (torch.bfloat16, torch.float16, torch.float32) if x in dtypes), torch.float64)

    def graph_of(self, outputs: Mapping[str, Value], stages: list[Value]) -> tuple[_core.Graph, dict[Value, str]]:
        graph, names = finish(self.tracer.graph, self._input_values, outputs, stages)
        graph.holds_for_one_branch = self.tracer.holds_for_one_branch
        return graph, names

    def _prepare(self) -> None:
        request = self.request
        for _, module in request.modules if request.is_in_eval_mode else ():
            if module.training and not hasattr(module, "track_running_stats"):
                self._cleanup.callback(setattr, module, "training", True)
                module.training = False
        # Compiled code would hide its operators. There is none unless the compiler has been imported.
        if "torch._dynamo" in sys.modules:
            self._cleanup.enter_context(torch.compiler.set_stance("force_eager"))
        if request.gradients:
            self._cleanup.enter_context(torch.inference_mode(False))
            self._cleanup.enter_context(torch.enable_grad())
            for name, parameter in request.parameters:
                parameter.requires_grad_(parameter.requires_grad or name + GRADIENT in request.gradients).grad = None

    def _watch(self) -> None:
        running, stack = self.tracer.modules, self._cleanup

        def follow(step: Callable[[], object]) -> Callable[..., None]:
            def hook(*_: Any) -> None:
                if threading.get_ident() == self._thread:
                    step()

            return hook

        for path, module in self.request.modules:
            for name, tensor in (*module._parameters.items(), *module._buffers.items()):
                self.tracer.memory.name(tensor, f"{path}.{name}" if path else name)
            if path and not isinstance(module, torch.jit.ScriptModule):
                stack.enter_context(module.register_forward_pre_hook(follow(lambda path=path: running.append(path))))  # type: ignore[misc]
                stack.enter_context(module.register_forward_hook(follow(running.pop), always_call=True))
        if isinstance(self.request.model, nn.Module):
            for hook in watch_modules(self.request.model, self._take_results, bool(self.request.gradients)):
                stack.enter_context(hook)

    def _input(self, name: str, tensor: Tensor) -> Tensor:
        """Adds a graph input, and returns a copy that the model may change. A tensor given twice makes two inputs."""
        with self.tracer.paused():
            own = tensor.detach().clone()
            self.inputs[name] = tensor
            value = self._input_values[name] = Value(own.dtype.to_real(), varies=True)
            self.tracer.memory.bind(own, value)
            is_needed = tensor.requires_grad or name + GRADIENT in self.request.gradients
            return own.requires_grad_(is_needed and not own.is_inference())

    def _values(self, tensors: NamedTensors) -> Iterator[tuple[str, Value]]:
        with self.tracer.paused():
            tensors = [(name, _plain(tensor)) for name, tensor in tensors]
            keys = [self._log.add(name, tensor) for name, tensor in tensors]
            values = [(name, tensor, self.tracer.memory.read(tensor)) for name, tensor in tensors]
        for key, (name, tensor, value) in zip(keys, values, strict=True):
            self.tracer.memory.rebase(tensor, value)
            self.result_values[key] = self.tracer.graph.copy(value) if value.constant is not None else value
            yield name, self.result_values[key]

    def _take_stages(self, tensors: NamedTensors) -> None:
        for name, value in self._values(tensors):
            value.modules.insert(0, name)
            self._stages.append(value)

    def _take_results(self, tensors: NamedTensors) -> None:
        # Another thread may be running the same module, with no tracer.
        if threading.get_ident() != self._thread:
            return
        self._take_stages(tensors)
        for hook in watch_gradients(tensors, self._take_stages) if self.request.gradients else ():
            self._cleanup.enter_context(hook)

    def _take_outputs(self, tensors: NamedTensors) -> None:
        for name, value in self._values(tensors):
            is_named = value.node is None or value in self._outputs.values()
            self._outputs[name] = self.tracer.graph.copy(value) if is_named else value

    def _run(self, inputs: Mapping[str, Tensor]) -> None:
        request = self.request
        # PyTorch forbids changing a leaf that requires a gradient in place, so such an input is cloned.
        given = {
            name: x.clone() if x.requires_grad and (request.gradients or not self.inputs[name].is_leaf) else x
            for name, x in inputs.items()
        }
        arguments, keywords = request.call.with_tensors(given, own_copy)
        result = request.model(*arguments, **keywords)
        for name, value in model_results(request.model, result):
            if isinstance(value, float | np.ndarray | np.floating):
                raise Error(f'{request.title} returns "{name}" as a {type(value).__name__}. Return it as a tensor.')
        outputs = model_outputs(request.model, with_own_gradients(result) if request.gradients else result)
        if not outputs:
            raise Error(f"{request.title} returns no tensor.")
        self._take_outputs(outputs)
        if request.gradients:
            self._run_backward(outputs, inputs)

    def _run_backward(self, outputs: NamedTensors, inputs: Mapping[str, Tensor]) -> None:
        gradients = self.request.gradients
        starts = [(name + GRADIENT, y) for name, y in outputs if name + GRADIENT in gradients and y.requires_grad]
        if not starts:
            raise Error(
                f'the port has gradients, but not "{outputs[0][0]}{GRADIENT}" or that of another output, from which '
                "the backward pass could start. `ulpscope.torch.record(model, gradients=True)` records it."
            )
        if f"{starts[0][0]}#2" in gradients:
            raise Error("the port has the gradients of several backward passes. Record one at a time.")
        torch.autograd.backward([y for _, y in starts], [self._input(name, self._seed(name, y)) for name, y in starts])
        leaves = (*self.request.parameters, *inputs.items())
        self._take_outputs([(name + GRADIENT, x.grad) for name, x in leaves if x.grad is not None])

    def _seed(self, name: str, output: Tensor) -> Tensor:
        with self.tracer.paused():
            given = self.request.gradients[name]
            if given.numel() != output.numel():
                raise Error(f'"{name}" has the shape {list(given.shape)}, and that output has {list(output.shape)}.')
            return given.detach().reshape(output.shape).to(output.device)


def _without_dropout(request: TraceRequest, operator: str) -> TracedRun:
    if request.is_in_eval_mode or not any(module.training for _, module in request.modules):
        raise Error(
            f"{request.title} draws {operator}, which no port can match. Pass them to it as an argument. For a "
            "dropout, pass training=False, or call eval() on the modules that it uses."
        )
    warn_of(
        [
            f"{request.title} is in training mode, and draws random numbers. The reference is the model in eval "
            "mode, but for its batch norms. Call model.eval() before you compute anything to compare with it."
        ]
    )
    return traced(replace(request, is_in_eval_mode=True))


def traced(request: TraceRequest) -> TracedRun:
    had_compiler = "torch._dynamo" in sys.modules
    try:
        return TracedRun(request)
    except UnsupportedError as error:
        refusal = str(error)
    except Error:
        raise
    except Exception as error:
        # A model that imports the compiler as it runs, as torch.cond does, has escaped the switch to eager mode.
        if not had_compiler and "torch._dynamo" in sys.modules:
            return traced(request)
        raise Error(f"PyTorch cannot run {request.title} on these inputs ({reason_of(error)}).") from error
    if refusal.startswith(RANDOM):
        return _without_dropout(request, refusal)
    raise Error(
        f"{request.title} needs what ulpscope cannot follow: {refusal}. Write that step with PyTorch's own simpler "
        f"operators. {DIFF_ADVICE}"
    )
