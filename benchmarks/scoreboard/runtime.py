"""The number formats of the ports, and ONNX Runtime as a port."""

import onnx
import onnxruntime
import torch

Tensors = dict[str, torch.Tensor]

DTYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def run_onnxruntime(model: onnx.ModelProto, inputs: Tensors, values: list[str], optimise: bool = True) -> Tensors:
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in values)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    results = session.run(values, {name: value.numpy() for name, value in inputs.items()})
    return {name: torch.from_numpy(result) for name, result in zip(values, results, strict=True)}
