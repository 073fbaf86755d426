"""Models in ONNX's text form, for tests of the Python package."""

import pytest
from support.harness import optional_module

onnx = optional_module("onnx")
parser = optional_module("onnx.parser")


@pytest.fixture
def model(tmp_path):
    """Saves a graph, with any weights as its constants, and returns its path."""

    def save(text, **weights):
        parsed = parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> graph {text}')
        parsed.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
        onnx.save(parsed, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save
