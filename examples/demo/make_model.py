"""Writes the demo's model, weights and input. They are in the repository, so the demo itself needs no Python."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

TOKENS, WIDTH, HEADS, HIDDEN, LAYERS = 24, 32, 4, 64, 2
HEAD_WIDTH = WIDTH // HEADS


class Transformer:
    """A pre-norm transformer encoder with random weights."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def node(self, op: str, inputs: list[str], name: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def weight(self, name: str, shape: tuple[int, ...], deviation: float, mean: float = 0.0) -> str:
        values = self.random.normal(mean, deviation, shape).astype(np.float32)
        self.weights.append(numpy_helper.from_array(values, name))
        return name

    def norm(self, x: str, name: str) -> str:
        gain, bias = self.weight(f"{name}.weight", (WIDTH,), 0.1, 1.0), self.weight(f"{name}.bias", (WIDTH,), 0.1)
        return self.node("LayerNormalization", [x, gain, bias], name)

    def linear(self, x: str, name: str, inputs: int, outputs: int) -> str:
        matrix = self.weight(f"{name}.weight", (outputs, inputs), inputs**-0.5)
        return self.node("Gemm", [x, matrix, self.weight(f"{name}.bias", (outputs,), 0.1)], name, transB=1)

    def reshape(self, x: str, name: str, shape: list[int]) -> str:
        return self.node("Reshape", [x, self.node("Constant", [], f"{name}.shape", value_ints=shape)], name)

    def heads(self, x: str, name: str, order: list[int]) -> str:
        split = self.reshape(self.linear(x, name, WIDTH, WIDTH), f"{name}.split", [TOKENS, HEADS, HEAD_WIDTH])
        return self.node("Transpose", [split], f"{name}.heads", perm=order)

    def attention(self, x: str, name: str) -> str:
        q = self.heads(x, f"{name}.q", [1, 0, 2])
        k = self.heads(x, f"{name}.k", [1, 2, 0])
        v = self.heads(x, f"{name}.v", [1, 0, 2])
        scale = self.node("Constant", [], f"{name}.scale", value_float=HEAD_WIDTH**-0.5)
        scores = self.node("Mul", [self.node("MatMul", [q, k], f"{name}.products"), scale], f"{name}.scores")
        mixed = self.node("MatMul", [self.node("Softmax", [scores], f"{name}.shares"), v], f"{name}.mixed")
        merged = self.node("Transpose", [mixed], f"{name}.merged", perm=[1, 0, 2])
        return self.reshape(merged, f"{name}.attention", [TOKENS, WIDTH])

    def layer(self, x: str, name: str) -> str:
        attended = self.attention(self.norm(x, f"{name}.norm1"), name)
        x = self.node("Add", [x, self.linear(attended, f"{name}.out", WIDTH, WIDTH)], f"{name}.residual")
        up = self.linear(self.norm(x, f"{name}.norm2"), f"{name}.up", WIDTH, HIDDEN)
        down = self.linear(self.node("Gelu", [up], f"{name}.gelu"), f"{name}.down", HIDDEN, WIDTH)
        return self.node("Add", [x, down], name)


def main() -> None:
    folder = Path(__file__).parent
    net = Transformer()
    x = "input"
    for index in range(LAYERS):
        x = net.layer(x, f"layers.{index}")
    net.norm(x, "output")
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [TOKENS, WIDTH])] for name in ("input", "output")]
    graph = helper.make_graph(net.nodes, "demo", ends[0], ends[1], net.weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    # The weights go one after another into a file of their own, in the order in which the port reads them.
    (folder / "weights.f32").unlink(missing_ok=True)
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.f32", size_threshold=0)
    net.random.normal(size=(TOKENS, WIDTH)).astype(np.float32).tofile(folder / "input.f32")


if __name__ == "__main__":
    main()
