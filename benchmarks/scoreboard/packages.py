"""Converts a PyTorch model to a Core ML package with coremltools, which works on Linux too."""

import contextlib
import io
import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .exports import OUTPUT
from .runtime import Tensors

# On Linux, coremltools warns at length on import that it cannot predict.
logging.getLogger("coremltools").setLevel(logging.ERROR)
import coremltools  # noqa: E402
from coremltools.converters.mil import Builder, register_torch_op  # noqa: E402


@register_torch_op(torch_alias=["int"], override=True)  # type: ignore[untyped-decorator]
def size_as_int(context: Any, node: Any) -> None:
    """coremltools 9.0 calls int() on a vector of one element, which NumPy no longer allows."""
    context.add(Builder.const(val=int(np.asarray(context[node.inputs[0]].val).item()), name=node.name))


@register_torch_op(override=True)  # type: ignore[untyped-decorator]
def new_ones(context: Any, node: Any) -> None:
    """coremltools 9.0 lacks it, and transformers starts each mask with a scalar one."""
    context.add(Builder.const(val=True, name=node.name))


class _UngroupedHeads(TorchFunctionMode):
    """coremltools 9.0 ignores `enable_gqa`, so the keys and values are repeated beforehand."""

    def __torch_function__(self, function: Any, _types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = dict(keywords or {})
        if not keywords.pop("enable_gqa", False):
            return function(*arguments, **keywords)
        keywords |= zip(("query", "key", "value", "attn_mask"), arguments, strict=False)
        for name in ("key", "value"):
            copies = int(keywords["query"].shape[1] // keywords[name].shape[1])
            keywords[name] = keywords[name][:, :, None].repeat(1, 1, copies, 1, 1).flatten(1, 2)
        return function(**keywords)


class _Function(nn.Module):
    def __init__(self, model: nn.Module, function: Callable[[Tensors], Tensor], names: list[str]) -> None:
        super().__init__()
        self.model, self.function, self.names = model, function, names

    def forward(self, *tensors: Tensor) -> Tensor:
        with _UngroupedHeads():
            return self.function(dict(zip(self.names, tensors, strict=True)))


def _can_be_half(operation: Any) -> bool:
    """A sound conversion keeps two things in f32: rotary angles, and the softmax and log that make a log-softmax."""
    if any(one.op_type == "log" for one in [operation, *operation.outputs[0].child_ops]):
        return False
    seen: set[Any] = set()
    pending = [operation]
    while pending:
        for given in pending.pop().inputs.values():
            for value in set(given if isinstance(given, tuple | list) else [given]) - seen:
                seen.add(value)
                if value.op is not None:
                    pending.append(value.op)
    return {value.name for value in seen if value.op is None} != {"positions"}


def convert(model: nn.Module, run: Callable[[Tensors], Tensor], inputs: Tensors, precision: str, path: Path) -> None:
    """`run` computes the output with the weights of `model`."""
    types = [
        coremltools.TensorType(name, x.shape, np.float32 if x.is_floating_point() else np.int32)
        for name, x in inputs.items()
    ]
    half = coremltools.transform.FP16ComputePrecision(_can_be_half if "positions" in inputs else None)
    # Its progress bars cannot be switched off.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        coremltools.convert(
            torch.jit.trace(_Function(model, run, list(inputs)).eval(), (*inputs.values(),), check_trace=False),
            inputs=types,
            outputs=[coremltools.TensorType(OUTPUT, dtype=np.float32)],
            minimum_deployment_target=coremltools.target.iOS17,
            compute_precision=half if precision == "f16" else coremltools.precision.FLOAT32,
            skip_model_load=True,
        ).save(str(path))
