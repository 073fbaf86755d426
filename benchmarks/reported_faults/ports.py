"""Builds a fault's reference, and dumps its ports as a user would."""

import copy
import re

import torch
import ulpscope.torch
from torch import Tensor, nn

from .backward import training
from .faults import Fault
from .layers import Part

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
DUMPED = re.compile(r"(stem|layers\.\d(\.attention|\.mlp)?|output)(\.grad)?")


def reference(fault: Fault) -> tuple[nn.Module, Tensor]:
    """Returns the model and its input in f32, with values that the port's format holds exactly."""
    torch.manual_seed(0)
    model, x = fault.build()
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d):
            # PyTorch's default weights are so small that attention would be nearly uniform.
            nn.init.normal_(module.weight, std=1.2 * module.weight[0].numel() ** -0.5)
    dtype = DTYPES[fault.precision]
    return model.to(dtype).float().eval(), x.to(dtype).float() if x.is_floating_point() else x


def dump(fault: Fault, model: nn.Module, x: Tensor, *, faulty: bool) -> dict[str, Tensor]:
    """Returns the outputs of a port's layers and sublayers, and their gradients if the model is being trained."""
    dtype, gradients = DTYPES[fault.precision], fault.build is training
    port = copy.deepcopy(model).to(dtype)
    for module in port.modules():
        if faulty and isinstance(module, Part):
            module.fault = fault.name
    with torch.set_grad_enabled(gradients), ulpscope.torch.record(port, gradients=gradients) as recording:
        y = port(x.to(dtype) if x.is_floating_point() else x)
        if gradients:
            y.backward(torch.randn(y.shape, generator=torch.Generator().manual_seed(1)).to(dtype))
    return {name: tensor for name, tensor in recording.stages.items() if DUMPED.fullmatch(name)}
