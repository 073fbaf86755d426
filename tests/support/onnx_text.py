"""Models in ONNX's text form, run by the command and by onnxruntime."""

import json

import numpy as np
from support.checking import STATUS, Checked
from support.harness import optional_module
from support.onnx_models import onnx

parser = optional_module("onnx.parser")
onnxruntime = optional_module("onnxruntime")
onnxruntime.set_default_logger_severity(3)


def parsed(text, opset=20):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> {text}')


def in_onnxruntime(model, inputs, *inner):
    """The outputs, and these inner values."""
    exposed = onnx.ModelProto.FromString(model.SerializeToString())
    exposed.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, inner))
    values = onnxruntime.InferenceSession(exposed.SerializeToString()).run(None, inputs)
    return dict(zip((value.name for value in exposed.graph.output), values, strict=True))


def check_command(ulpscope, model, inputs, dump):
    (ulpscope.folder / "model.onnx").write_bytes(model.SerializeToString())
    np.savez(ulpscope.folder / "inputs.npz", **inputs)
    np.savez(ulpscope.folder / "port.npz", **dump)
    return ["check", "model.onnx", "port.npz", "--inputs", "inputs.npz"]


def checked(ulpscope, model, inputs, dump, precision="f32", *options):
    command = check_command(ulpscope, model, inputs, dump)
    result = ulpscope(*command, "--precision", precision, *options, "--json", status=None)
    report = Checked(json.loads(result.stdout))
    assert result.returncode == STATUS.get(report.get("verdict")), result.stdout
    return report
