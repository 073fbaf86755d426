"""Checks a port's values against a small ONNX model."""

import json

import numpy as np
from support.harness import optional_module
from support.onnx_models import model

ml_dtypes = optional_module("ml_dtypes")

TYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
STATUS = {"identical": 0, "rounding": 0, "within_tolerance": 0, "differs": 1, "undecided": 3}


def normal(seed, *shape, scale=1.0):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(np.float32)


def rounder(precision):
    """Rounds to the precision's format, and gives f32."""
    return lambda x: np.asarray(x, np.float32).astype(TYPES[precision]).astype(np.float32)


def arguments(ulpscope, nodes, inputs, weights, dump, opset=20):
    """Saves the files of a check, and returns its command. The model's output is "y"."""
    (ulpscope.folder / "model.onnx").write_bytes(model(nodes, ["y"], inputs, weights, opset).SerializeToString())
    np.savez(ulpscope.folder / "inputs.npz", **inputs)
    np.savez(ulpscope.folder / "port.npz", **dump)
    return ["check", "model.onnx", "port.npz", "--inputs", "inputs.npz"]


class Checked(dict):
    """The JSON report."""

    @property
    def verdict(self):
        return self["verdict"]

    @property
    def causes(self):
        return [cause["kind"] for stage in self["stages"] for cause in stage["causes"] if cause["evidence"] == "model"]

    def stage(self, name):
        return next(stage for stage in self["stages"] if stage["name"] == name)


def check(ulpscope, nodes, inputs, weights, dump, precision, *options, opset=20):
    command = [*arguments(ulpscope, nodes, inputs, weights, dump, opset), *options]
    result = ulpscope(*command, *(["--precision", precision] if precision else []), "--json", status=None)
    report = Checked(json.loads(result.stdout))
    assert result.returncode == STATUS.get(report.get("verdict")), result.stdout
    return report
