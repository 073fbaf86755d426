"""Draws the tensors of one case, and computes the reference's results on them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .._errors import Error
from ..torch._call import Call, as_torch, own_copy
from ..torch._outputs import GRADIENT, model_results, title_of
from . import layouts, parameters, values
from .case import GIVEN, Case
from .inputs import Inputs, seeded

TensorsByName = Mapping[str, Tensor]


@dataclass(frozen=True)
class KernelUnderTest:
    """The kernel, its reference and its inputs, as given to `check_kernel`."""

    kernel: Callable[..., Any]
    reference: Callable[..., Any]
    inputs: Inputs
    # The kernel's own parameters and buffers, by the reference's names.
    partners: TensorsByName
    backward: bool
    keep: Collection[str]


def _outputs(result: Any) -> dict[str, Any]:
    return {name: as_torch(value) for name, value in model_results(None, result)}


@dataclass
class Sample:
    """The tensors that were drawn for one case.

    Attributes:
        tensors: The arguments, the reference's parameters, and the gradients of the outputs.
        changed: The names of the tensors that the reference changes in place.
        wanted: The names of the tensors that get a gradient.
        expected: The results of PyTorch's own run.
    """

    subject: KernelUnderTest
    call: Call
    tensors: dict[str, Tensor]
    changed: list[str] = field(default_factory=list)
    wanted: list[str] = field(default_factory=list)
    expected: dict[str, Tensor] = field(default_factory=dict)

    def arguments(self, tensors: TensorsByName) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return self.call.with_tensors({name: tensors[name] for name in self.call.tensors}, own_copy)

    def call_reference(self, tensors: TensorsByName) -> Any:
        state = {name: tensor for name, tensor in tensors.items() if name.startswith(parameters.PREFIX)}
        state = {name: tensor for name, tensor in state.items() if not name.endswith(GRADIENT)}
        return parameters.call_with_state(self.subject.reference, state, *self.arguments(tensors))

    def call_kernel(self, tensors: TensorsByName) -> Any:
        arguments, keywords = self.arguments(tensors)
        return self.subject.kernel(*arguments, **keywords)

    def results(
        self, function: Callable[[TensorsByName], Any], tensors: TensorsByName, held: list[Any]
    ) -> dict[str, Any]:
        """Calls `function`, and returns copies of its outputs and of the changed arguments, and the gradients.

        The outputs themselves are appended to `held`.
        """
        with torch.set_grad_enabled(bool(self.wanted) or torch.is_grad_enabled()):
            # PyTorch forbids changing a leaf that requires a gradient in place, so such a tensor is cloned.
            given = {name: x.clone() if x.requires_grad and name in self.changed else x for name, x in tensors.items()}
            outputs = _outputs(function(given))
        held += outputs.values()
        outputs |= {f"{name} after the call": given[name] for name in self.changed}
        results = {name: y.detach().clone() if isinstance(y, Tensor) else y for name, y in outputs.items()}
        starts = {
            name + GRADIENT: y
            for name, y in outputs.items()
            if name + GRADIENT in tensors and getattr(y, "requires_grad", False)
        }
        if not starts or any((y.shape, y.dtype) != (tensors[n].shape, tensors[n].dtype) for n, y in starts.items()):
            return results
        leaves = {name + GRADIENT: tensors[name] for name in self.wanted if tensors[name].requires_grad}
        seeds = [tensors[name] for name in starts]
        gradients = torch.autograd.grad([*starts.values()], [*leaves.values()], seeds, allow_unused=True)
        return results | {name: g.detach() for name, g in zip(leaves, gradients, strict=True) if g is not None}

    def definition(self) -> Callable[..., dict[str, Tensor]]:
        """Returns the reference as a function that takes this sample's tensors by keyword."""

        def function(**tensors: Tensor) -> dict[str, Tensor]:
            return self.results(self.call_reference, tensors, [])

        function.__name__ = title_of(self.subject.reference)
        return function

    def copies(self) -> dict[str, Tensor]:
        return {name: layouts.copy_of(tensor) for name, tensor in self.tensors.items()}


def _varied(subject: KernelUnderTest, case: Case, given: TensorsByName) -> dict[str, Tensor]:
    tensors = {}
    for place, (name, tensor) in enumerate(given.items()):
        if name in subject.inputs.free and case.values != GIVEN:
            tensor = values.changed(values.fresh(tensor), case.values if case.applies_to(name) else GIVEN)
        tensors[name] = layouts.laid_out(tensor, case.layout if case.applies_to(name) else GIVEN, place)
    for name, tensor in parameters.state_of(subject.reference).items():
        is_free = name in subject.partners and name not in subject.keep and case.values != GIVEN
        tensors[name] = values.fresh(tensor) if is_free else tensor
    return {name: tensor.detach() for name, tensor in tensors.items()}


def _wanted(subject: KernelUnderTest, given: TensorsByName) -> list[str]:
    asked = [name for name, tensor in given.items() if tensor.requires_grad]
    state = parameters.state_of(subject.reference)
    trained = [name for name, tensor in state.items() if tensor.requires_grad]
    if alone := [name for name in trained if name not in subject.partners]:
        raise Error(
            f'the kernel has no parameter with the name or the values of "{alone[0]}", so that gradient cannot be '
            "checked. Pass it to both as an argument, or set its requires_grad to False in the reference."
        )
    wanted = (asked or subject.inputs.free) + trained
    if not wanted:
        raise Error("backward=True needs a floating-point input. Mark those that get a gradient with requires_grad_().")
    return wanted


def _output_gradient(output: Tensor, case: Case, name: str) -> Tensor:
    gradient = torch.randn(output.shape).to(output)
    # Terms of one sign reveal a narrow accumulator, or a sum that the backward pass leaves out.
    gradient = gradient.abs() if case.values == "positive" else gradient
    return layouts.laid_out(gradient, case.layout if case.applies_to(name) else GIVEN, place=3)


def drawn(subject: KernelUnderTest, case: Case) -> Sample:
    """Draws a case's tensors and runs the reference. Exceptions from `inputs` or the reference are passed on."""
    with seeded(case.seed):
        call, given = subject.inputs.call(case)
        sample = Sample(subject, call, _varied(subject, case, given))
        if subject.backward and values.KINDS[case.values].has_gradient:
            sample.wanted = _wanted(subject, given)
        for name in [*sample.wanted, *(name for name, tensor in given.items() if tensor.requires_grad)]:
            sample.tensors[name].requires_grad_()
        with torch.enable_grad():
            trial = {name: tensor.clone() for name, tensor in sample.tensors.items()}
            outputs = _outputs(sample.call_reference(trial))
        sample.changed = [
            name
            for name, x in trial.items()
            if (x._version > 0 or not layouts.have_same_bits(x, sample.tensors[name]))
            and (name in given or name in subject.partners)
        ]
        for name, y in outputs.items():
            if not isinstance(y, Tensor):
                raise Error(f'the reference returns "{name}" as a {type(y).__name__}. Return it as a tensor.')
            if sample.wanted and y.requires_grad:
                sample.tensors[name + GRADIENT] = _output_gradient(y, case, name + GRADIENT)
        sample.expected = sample.results(sample.call_reference, sample.copies(), [])
    return sample
