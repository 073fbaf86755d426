"""Runs the ports of one model."""

import re
from functools import cached_property
from pathlib import Path
from random import Random

import onnx
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from .cases import Port
from .exports import OUTPUT, exported, module_results
from .faults.fault import NoSiteError, plant
from .runtime import DTYPES, Tensors
from .runtime import run_onnxruntime as run_onnxruntime
from .subjects import Subject
from .tracing import Trace, trace


class Workshop:
    """Makes the dumps of one model on the inputs of one seed."""

    def __init__(self, subject: Subject, seed: int) -> None:
        self.subject = subject
        self.seed = seed
        self.inputs = subject.make_inputs(Random(f"{seed} {subject.name}"))
        self._models: dict[tuple[bool, str], nn.Module] = {}
        self._runs: dict[Port, tuple[Trace, Trace]] = {}

    def graph(self, port: Port) -> Path:
        return exported(self.subject, port.exporter)

    @cached_property
    def reference(self) -> Trace:
        """What the other rules compare with: PyTorch's own result in f64."""
        return trace(self.subject.load(True).eval().double(), self._inputs_in("f64"))

    def dumps(self, port: Port, density: str) -> tuple[Tensors, Tensors]:
        """The port's dump without its fault, and with it."""
        names = self._stage_names(density)
        if port.kernels.startswith("onnxruntime"):
            # A run for each density, since the optimiser can only fuse over values that are not asked for.
            dump = self._run_onnxruntime(port, names)
            return dump, dump
        if port not in self._runs:
            self._runs = {port: self._run_pytorch(port)}
        correct, faulty = self._runs[port]
        return {name: correct.stages[name] for name in names}, {name: faulty.stages[name] for name in names}

    def _stage_names(self, density: str) -> list[str]:
        if density == "dense":
            return [name for name in self.reference.stages if name not in self.reference.repeats]
        layers = [name for name in self.reference.stages if re.fullmatch(self.subject.layers, name)]
        return [*layers, OUTPUT] if density == "layers" else [OUTPUT]

    def _inputs_in(self, precision: str) -> Tensors:
        return {name: x.to(DTYPES[precision]) if x.is_floating_point() else x for name, x in self.inputs.items()}

    def _model(self, fused: bool, precision: str) -> nn.Module:
        if (fused, precision) not in self._models:
            model = self.subject.load(fused).eval().to(DTYPES[precision])
            for module in model.modules():
                # PyTorch's 16-bit products are 15 times slower with GPT-2's weights in their own memory order.
                if isinstance(module, Conv1D):
                    module.weight.data = module.weight.T.contiguous().T
            # Convolutions have no fused form, but the other memory order has other kernels.
            self._models[fused, precision] = model if fused else model.to(memory_format=torch.channels_last)
        return self._models[fused, precision]

    def _run_pytorch(self, port: Port) -> tuple[Trace, Trace]:
        mixed = port.kernels == "autocast"
        stored = "f32" if mixed else port.precision
        model, inputs = self._model(port.kernels != "eager", stored), self._inputs_in(stored)
        if port.fault:
            try:
                return plant(port.fault, port.everywhere, model, inputs, Random(f"{self.seed} {port.name}"))
            except NoSiteError:
                # A borrowed fault need not fit. The correct run then stands for it, and the case counts as left out.
                if self.subject.faults_of is None:
                    raise
        with torch.autocast("cpu", DTYPES[port.precision], enabled=mixed):
            run = trace(model, inputs)
        return run, run

    def _run_onnxruntime(self, port: Port, modules: list[str]) -> Tensors:
        model = onnx.load(self.graph(port))
        values = module_results(model.graph, modules) | {OUTPUT: OUTPUT}
        results = run_onnxruntime(
            model, self.inputs, list(dict.fromkeys(values.values())), port.kernels != "onnxruntime"
        )
        return {module: results[value].clone() for module, value in values.items()}
