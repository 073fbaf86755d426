"""Writes the model that the shaders here port, its weights and an input. See docs/wgsl.md."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import save_file

# None is a multiple of a tile or a workgroup.
ROWS, WIDTH, CLASSES = 19, 75, 50


def main() -> None:
    folder = Path(__file__).parent
    random = np.random.default_rng(0)
    drawn = {
        "gain": random.normal(1, 0.1, WIDTH),
        "bias": random.normal(0, 0.1, WIDTH),
        "weight": random.normal(0, WIDTH**-0.5, (WIDTH, CLASSES)),
    }
    weights = {name: values.astype(np.float32) for name, values in drawn.items()}
    graph = helper.make_graph(
        [
            helper.make_node("LayerNormalization", ["x", "gain", "bias"], ["normed"], epsilon=1e-5),
            helper.make_node("MatMul", ["normed", "weight"], ["logits"]),
            helper.make_node("Softmax", ["logits"], ["probabilities"]),
        ],
        "classifier",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["rows", WIDTH])],
        [helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, ["rows", CLASSES])],
        [numpy_helper.from_array(values, name) for name, values in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    onnx.save(model, folder / "model.onnx")
    save_file(weights, folder / "weights.safetensors")
    np.save(folder / "x.npy", random.normal(0.5, 1, (ROWS, WIDTH)).astype(np.float32))


if __name__ == "__main__":
    main()
