"""What a fault is, and how it is planted in a PyTorch model."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any

import torch
from torch import nn

from ..runtime import Tensors
from ..tracing import Call, Trace, trace

TRANSFORMERS = ("minilm", "dinov2", "gpt2")
TRAINED = (*TRANSFORMERS, "resnet")


class NoSiteError(LookupError):
    """The model has no call at which a fault changes anything."""


@dataclass(frozen=True)
class Fault:
    name: str
    # The function that the port gets wrong, and what it computes instead.
    function: Callable[..., Any]
    instead: Callable[[Call], Any]
    subjects: tuple[str, ...]
    # The kind that the cause search should name, where its table has one.
    cause: str | None = None
    # Which calls can have this fault.
    where: Callable[[Call], Any] = lambda _call: True
    # A precision is left out only if the fault is no fault in it, or is far smaller than one rounding.
    precisions: tuple[str, ...] = ("f32", "f16", "bf16")
    # A mistake in a shared kernel, which in real ports shows in every layer.
    systemic: bool = False
    # The port goes on with the right value, and only its dump is wrong.
    dump_only: bool = False

    def fits(self, call: Call) -> bool:
        return call.function is self.function and bool(self.where(call))


def first_change(correct: Tensors, faulty: Tensors) -> str | None:
    """The kernels are deterministic, so the first stage with other bits is the first that the fault has reached."""
    return next((name for name, value in faulty.items() if not torch.equal(value, correct[name])), None)


def trace_with(fault: Fault, sites: set[int], model: nn.Module, inputs: Tensors) -> Trace:
    numbers = count()
    return trace(
        model, inputs, lambda call: fault.instead(call) if fault.fits(call) and next(numbers) in sites else None
    )


def plant(fault: Fault, everywhere: bool, model: nn.Module, inputs: Tensors, random: Random) -> tuple[Trace, Trace]:
    """Makes a correct run, and one with the fault at a random call among those where it changes anything."""
    fitting: list[bool] = []
    correct = trace(model, inputs, lambda call: fitting.append(fault.fits(call)))
    sites = random.sample(range(sum(fitting)), sum(fitting))
    for site in sites:
        faulty = trace_with(fault, set(sites) if everywhere else {site}, model, inputs)
        if (stage := first_change(correct.stages, faulty.stages)) is None:
            continue
        if fault.dump_only:
            return correct, Trace(correct.stages | {stage: faulty.stages[stage]}, correct.repeats)
        return correct, faulty
    raise NoSiteError(f"{fault.name} changes nothing at any of the {len(sites)} calls that could have it")
