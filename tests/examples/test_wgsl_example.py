"""The hand-written port of examples/wgsl, as it is and with planted faults."""

import shutil

import numpy as np
import pytest
from support.harness import REPOSITORY

pytestmark = pytest.mark.usefixtures("webgpu")


@pytest.fixture(autouse=True)
def _example(ulpscope):
    shutil.copytree(REPOSITORY / "examples" / "wgsl", ulpscope.folder, dirs_exist_ok=True)


def check(ulpscope, port, precision, status):
    options = ("--inputs", "x.npy", "--precision", precision)
    return ulpscope.json("check", "model.onnx", f"{port}.toml", *options, status=status)


@pytest.mark.parametrize("rows", [1, 19, 64])
@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_the_ports_are_rounding(ulpscope, precision, rows):
    np.save(ulpscope.folder / "x.npy", np.random.default_rng(rows).normal(1, 3, (rows, 75)).astype(np.float32))
    report = check(ulpscope, precision, precision, 0)
    assert [(stage["name"], stage["verdict"]) for stage in report["stages"]] == [
        (name, "rounding") for name in ("normed", "logits", "probabilities")
    ]
    assert not any("could not check" in note for note in report["notes"])


def test_f16_does_not_pass_as_f32(ulpscope):
    assert check(ulpscope, "f16", "f32", 1)["first_difference"] == "normed"


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize(
    ("old", "new", "stage", "cause"),
    [
        ("f32(sizes.width) + 1e-5", "f32(sizes.width - 1u) + 1e-5", "normed", "variance_unbiased"),
        ("start < sizes.width;", "start + TILE <= sizes.width;", "logits", "sum_tail_dropped"),
        ("    workgroupBarrier();\n    for (var k", "    for (var k", "logits", None),
        ("    }\n    workgroupBarrier();\n  }", "    }\n  }", "logits", None),
    ],
)
def test_planted_faults(ulpscope, precision, old, new, stage, cause):
    shader = ulpscope.folder / f"{precision}.wgsl"
    assert shader.read_text().count(old) == 1
    shader.write_text(shader.read_text().replace(old, new))
    (failed,) = (each for each in check(ulpscope, precision, precision, 1)["stages"] if each["verdict"] == "differs")
    assert failed["name"] == stage
    assert cause is None or failed["causes"][0]["kind"] == cause
