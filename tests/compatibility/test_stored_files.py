"""What users stored with a release opens, whole, in every later one. The files in version-1 never change."""

from pathlib import Path

import numpy as np
import pytest
from support.layouts import bit_stream, run_on
from support.onnx_models import model, node, run
from support.tensor_files import assert_same

STORED = Path(__file__).parent / "version-1"


@pytest.mark.parametrize("file", ["trace.safetensors", "trace.ulpdump"])
def test_a_trace_keeps_its_order_repeated_names_and_formats(ulpscope, file):
    tensors = ulpscope.json("inspect", STORED / file)["tensors"]
    assert [(t["name"], t["format"], t["shape"], t["min"], t["max"]) for t in tensors] == [
        ("step", "f32", [2, 2], 1, 4),
        ("codes", "e2m1", [2], -6, 0.5),
        ("step", "bf16", [], 1.5, 1.5),
    ]


def test_an_npy_keeps_a_format_that_numpy_lacks(ulpscope):
    (tensor,) = ulpscope.json("inspect", STORED / "codes.npy")["tensors"]
    assert (tensor["format"], tensor["min"], tensor["max"]) == ("e2m1", -6, 0.5)


def test_limits_and_a_map(ulpscope, tmp_path):
    np.savez(tmp_path / "reference.npz", **{"layers.0": np.ones(4), "layers.1": np.ones(4)})
    np.savez(tmp_path / "port.npz", **{"blk.0": np.full(4, 1.25), "blk.1": np.full(4, 1.25)})
    options = ["--limits", STORED / "limits.toml", "--map", STORED / "names.map"]
    stages = ulpscope.json("diff", "reference.npz", "port.npz", *options, status=1)["stages"]
    assert [(stage["paired_by"], stage["verdict"]) for stage in stages] == [
        ("map", "within_tolerance"),
        ("map", "differs"),
    ]


def test_a_layout(ulpscope):
    plain = np.arange(-4, 4, dtype=np.int8).reshape(2, 4)
    expected = bit_stream(plain.ravel()[[1, 0, 3, 2, 7, 6, 5, 4]], 4)
    assert_same(run_on(ulpscope, "pack", STORED / "layout.toml", plain), expected[None])


def test_a_precision(ulpscope):
    inputs = {"x": np.float32([0.1, 1e5]), "z": np.float32([0.1, 1e5])}
    graph = model([node("Neg", ["x"], ["narrow"]), node("Neg", ["z"], ["wide"])], ["narrow", "wide"], inputs)
    results = run(ulpscope, graph, inputs, "--precision", STORED / "precision.toml")
    assert_same(results["narrow"], np.float16([-0.1, -65504]))
    assert_same(results["wide"], -inputs["z"])


def test_a_launch(ulpscope):
    x = np.arange(3 * 48, dtype=np.float32).reshape(3, 48)
    results = run(ulpscope, STORED / "launch.toml", {"x": x}, "--stages", "all")
    assert_same(results["halved"], x / 2)
    assert_same(results["y"], np.vstack([x[:1], 4 * x[:2]]))
