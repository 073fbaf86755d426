"""One traced run of a module or a function, with its stages named."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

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
    Log,
    NamedTensors,
    model_outputs,
    title_of,
    watch_gradients,
    watch_modules,
    with_own_gradients,
)
from ._tracer import ChoiceKey, RandomOperatorError, Tracer

INSTEAD = (
    "Or give PyTorch's own results to `ulpscope.diff`, which needs no graph; `ulpscope.torch.record` collects those of "
    "a module."
)

# A run changes a module's hooks and attributes for a while, and several threads may share the module.
_ONE_AT_A_TIME = threading.RLock()
_ESCAPES = {Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.__dlpack__}
_RECURRENT = {torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu}


@dataclass(frozen=True)
class Subject:
    model: Callable[..., Any]
    call: Call
    # The port's gradients, by the names that `record` gives. Those of the outputs start a backward pass.
    gradients: Mapping[str, Any] = field(default_factory=dict)
    forced: Mapping[ChoiceKey, Tensor] = field(default_factory=dict)
    sorts_stably: bool = False
    # Whether the model is taken as in eval mode, but for its batch norms.
    is_in_eval_mode: bool = False

    @property
    def title(self) -> str:
        return title_of(self.model)

    @property
    def modules(self) -> list[tuple[str, nn.Module]]:
        return list(self.model.named_modules()) if isinstance(self.model, nn.Module) else []


class _PlainKernels(TorchFunctionMode):
    """Steers PyTorch from kernels that hide their steps, and sees values leave it.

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


@contextmanager
def _state_kept(subject: Subject) -> Iterator[None]:
    """Undoes what the run assigns to the modules' attributes."""
    with ExitStack() as restore:
        for _, module in subject.modules:
            for state in () if isinstance(module, torch.jit.ScriptModule) else (vars(module), module._buffers):
                restore.callback(state.update, state.copy())
                restore.callback(state.clear)
            if subject.is_in_eval_mode and module.training and not hasattr(module, "track_running_stats"):
                restore.callback(setattr, module, "training", True)
                module.training = False
        yield


def _plain(tensor: Tensor) -> Tensor:
    """Inside `torch.func`'s transforms, a module returns wrappers."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor


class Trace:
    """Runs the model once, and leaves it and its inputs as they were.

    Attributes:
        inputs: The graph's, by name.
        results: What PyTorch itself computed for each stage.
    """

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.tracer = Tracer(subject.forced, subject.sorts_stably)
        self.inputs: dict[str, Tensor] = {}
        self._input_values: dict[str, Value] = {}
        self._outputs: dict[str, Value] = {}
        self._stages: list[Value] = []
        self._log = Log()
        self.results = self._log.tensors
        self._thread = threading.get_ident()
        with _ONE_AT_A_TIME, ExitStack() as stack:
            stack.enter_context(_state_kept(subject))
            stack.callback(self.tracer.memory.restore)
            self._watch(stack)
            copies = {name: self._input(name, tensor) for name, tensor in subject.call.tensors.items()}
            arguments, keywords = subject.call.with_tensors(copies, own_copy)
            with (
                _PlainKernels(self.tracer.see_escape),
                torch.set_grad_enabled(torch.is_grad_enabled() or bool(subject.gradients)),
            ):
                self.tracer.trace(lambda: self._run(subject.model(*arguments, **keywords), copies))
        self.output_names = list(self._outputs)
        self.graph, self.names = self.graph_of(self._outputs, self._stages)
        # The coarsest type that PyTorch computed in. Narrower ones are part of what a model means.
        dtypes = {value.dtype for value in self.names if value.constant is None}
        self.dtype = next((x for x in (torch.bfloat16, torch.float16, torch.float32) if x in dtypes), torch.float64)

    def graph_of(self, outputs: Mapping[str, Value], stages: list[Value]) -> tuple[_core.Graph, dict[Value, str]]:
        graph, names = finish(self.tracer.graph, self._input_values, outputs, stages)
        graph.holds_for_one_branch = self.tracer.holds_for_one_branch
        return graph, names

    def _watch(self, stack: ExitStack) -> None:
        running = self.tracer.modules

        def follow(step: Callable[[], object]) -> Callable[..., None]:
            def hook(*_: Any) -> None:
                if threading.get_ident() == self._thread:
                    step()

            return hook

        for path, module in self.subject.modules:
            for name, tensor in (*module._parameters.items(), *module._buffers.items()):
                self.tracer.memory.name(tensor, f"{path}.{name}" if path else name)
            if path and not isinstance(module, torch.jit.ScriptModule):
                stack.enter_context(module.register_forward_pre_hook(follow(lambda path=path: running.append(path))))  # type: ignore[misc]
                stack.enter_context(module.register_forward_hook(follow(running.pop), always_call=True))
        if isinstance(self.subject.model, nn.Module):
            for hook in watch_modules(self.subject.model, self._take_results):
                stack.enter_context(hook)

    def _input(self, name: str, tensor: Tensor) -> Tensor:
        """A copy, which the model may change. One tensor that is given twice then makes two inputs."""
        with self.tracer.paused():
            own = tensor.detach().clone()
            self.inputs[name] = tensor
            value = self._input_values[name] = Value(own.dtype.to_real(), varies=True)
            self.tracer.memory.bind(own, value)
            is_needed = tensor.requires_grad or name + GRADIENT in self.subject.gradients
            return own.requires_grad_(is_needed and not own.is_inference())

    def _values(self, tensors: NamedTensors) -> Iterator[tuple[str, Value]]:
        with self.tracer.paused():
            tensors = [(name, _plain(tensor)) for name, tensor in tensors]
            self._log.take(tensors)
            values = [(name, tensor, self.tracer.memory.read(tensor)) for name, tensor in tensors]
        for name, tensor, value in values:
            self.tracer.memory.rebase(tensor, value)
            yield name, self.tracer.graph.copy(value) if value.constant is not None else value

    def _take_stages(self, tensors: NamedTensors) -> None:
        for name, value in self._values(tensors):
            value.modules.insert(0, name)
            self._stages.append(value)

    def _take_results(self, tensors: NamedTensors) -> None:
        # Another thread may be running the same module, with no tracer.
        if threading.get_ident() != self._thread:
            return
        self._take_stages(tensors)
        if self.subject.gradients:
            watch_gradients(tensors, self._take_stages)

    def _take_outputs(self, tensors: NamedTensors) -> None:
        for name, value in self._values(tensors):
            is_named = value.node is None or value in self._outputs.values()
            self._outputs[name] = self.tracer.graph.copy(value) if is_named else value

    def _run(self, result: Any, inputs: Mapping[str, Tensor]) -> None:
        model, gradients = self.subject.model, self.subject.gradients
        outputs = model_outputs(model, with_own_gradients(result) if gradients else result)
        if not outputs:
            raise Error(f"{self.subject.title} returns no tensor.")
        self._take_outputs(outputs)
        if not gradients:
            return
        starts = [(name + GRADIENT, y) for name, y in outputs if name + GRADIENT in gradients and y.requires_grad]
        if not starts:
            raise Error(
                f'the port has gradients, but not "{outputs[0][0]}{GRADIENT}" or that of another output, from which '
                "the backward pass could start. `ulpscope.torch.record(model, gradients=True)` records it."
            )
        seeds = [self._input(name, self._seed(name, y)) for name, y in starts]
        assert isinstance(model, nn.Module)
        leaves = [(name, x) for name, x in (*model.named_parameters(), *inputs.items()) if x.requires_grad]
        found = torch.autograd.grad([y for _, y in starts], [x for _, x in leaves], seeds, allow_unused=True)
        self._take_outputs([(name + GRADIENT, x) for (name, _), x in zip(leaves, found, strict=True) if x is not None])

    def _seed(self, name: str, output: Tensor) -> Tensor:
        with self.tracer.paused():
            given = self.subject.gradients[name]
            if given.numel() != output.numel():
                raise Error(f'"{name}" has the shape {list(given.shape)}, and that output has {list(output.shape)}.')
            return given.detach().reshape(output.shape).to(output.device)


def traced(subject: Subject) -> Trace:
    try:
        return Trace(subject)
    except RandomOperatorError as error:
        if subject.is_in_eval_mode or not any(module.training for _, module in subject.modules):
            raise Error(
                f"{subject.title} draws random numbers with {error}, which no port can match. Pass them to it as an "
                "argument. For a dropout, pass training=False, or call eval() on the modules that it uses."
            ) from None
        warn_of(
            [
                f"{subject.title} is in training mode, and draws random numbers. The reference is the model in eval "
                "mode, but for its batch norms. Call model.eval() before you compute anything to compare with it."
            ]
        )
        return traced(replace(subject, is_in_eval_mode=True))
    except UnsupportedError as error:
        raise Error(
            f"{subject.title} needs what ulpscope cannot follow: {error}. Write that step with PyTorch's own simpler "
            f"operators. {INSTEAD}"
        ) from None
    except Error:
        raise
    except Exception as error:
        raise Error(f"PyTorch cannot run {subject.title} on these inputs ({reason_of(error)}).") from error
