"""Builds small ONNX models, and runs them through the command."""

import numpy as np
from support.harness import optional_module
from support.tensor_files import load_npz

onnx = optional_module("onnx")
node = onnx.helper.make_node


def graph(nodes, outputs, inputs=None, weights=None):
    """Inputs take the types of the given arrays, and any shape."""
    helper = onnx.helper
    return helper.make_graph(
        nodes,
        "graph",
        [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), None)
            for k, v in (inputs or {}).items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in (weights or {}).items()],
    )


def model(nodes, outputs, inputs=None, weights=None, opset=18, **options):
    imports = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("local", 1)]
    return onnx.helper.make_model(
        graph(nodes, outputs, inputs, weights), opset_imports=imports, ir_version=10, **options
    )


def command(ulpscope, source, inputs):
    """Saves a model, unless it is a path, and its inputs. Returns the arguments that run it."""
    if isinstance(source, onnx.ModelProto):
        (ulpscope.folder / "model.onnx").write_bytes(source.SerializeToString())
        source = "model.onnx"
    if inputs:
        np.savez(ulpscope.folder / "inputs.npz", **inputs)
    return ["run", source, *(["--inputs", "inputs.npz"] if inputs else []), "-o", "results.npz"]


def run(ulpscope, source, inputs=None, *options):
    ulpscope(*command(ulpscope, source, inputs), *options)
    return load_npz(ulpscope.folder / "results.npz")


def refusal(ulpscope, source, inputs=None):
    message = ulpscope.error(*command(ulpscope, source, inputs))
    assert not (ulpscope.folder / "results.npz").exists()
    return message
