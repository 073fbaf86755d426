"""Writes a program's reference as an ONNX graph."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from ..runtime import Tensors

OPSET = 23
# A string names a value of the graph. Anything else is one of the program's inputs or else a constant.
Operand: TypeAlias = str | Tensor | float | list[int]


def _declare(name: str, value: Tensor) -> onnx.ValueInfoProto:
    value = value.float() if value.is_floating_point() else value
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.numpy().dtype), value.shape)


class Graph:
    def __init__(self, inputs: Tensors) -> None:
        self.step = ""
        # The program's input, and then the result of each step so far.
        self.earlier: list[str] = []
        self._inputs = inputs
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Adds a node, and returns the name of its result."""
        return self.node(operator, operands, 1, attributes)[0]

    def node(self, operator: str, operands: Sequence[Operand], count: int, attributes: Mapping[str, Any]) -> list[str]:
        results = [f"{operator}_{len(self._nodes)}_{index}" for index in range(count)]
        self._nodes.append(helper.make_node(operator, [self._name(one) for one in operands], results, **attributes))
        return results

    def top_k(self, x: str, count: int, ordered: bool = True) -> list[str]:
        return self.node("TopK", (x, [count]), 2, {"sorted": int(ordered)})

    def inner(self, name: str, value: str) -> str:
        """Gives a value inside the present step the name under which ports dump it."""
        return self.rename(value, f"{self.step}_{name}")

    def rename(self, old: str, new: str) -> str:
        for node in self._nodes:
            for names in (node.input, node.output):
                names[:] = [new if name == old else name for name in names]
        return new

    def model(self, outputs: Tensors) -> onnx.ModelProto:
        declared = ([_declare(*item) for item in values.items()] for values in (self._inputs, outputs))
        graph = helper.make_graph(self._nodes, "program", *declared, self._constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=11)

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if name := next((name for name, value in self._inputs.items() if value is operand), None):
            return name
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(torch.as_tensor(operand).numpy(), name))
        return name
