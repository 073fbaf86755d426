"""The MiniLM example, run as its README says."""

import re
import subprocess
import sys

import pytest
from support.harness import BUILD, REPOSITORY, hub_model, optional_module

optional_module("onnxruntime")
optional_module("tokenizers")

FAULTY_STAGE = "/encoder/layer.3/attention/output/dense/Add_output_0"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    model = hub_model("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", "tokenizer.json")
    folder = tmp_path_factory.mktemp("minilm")
    script = REPOSITORY / "examples" / "minilm" / "check_minilm.py"
    command = [sys.executable, script, "--model", model, "--output-dir", folder, "--ulpscope", BUILD / "ulpscope"]
    return model, folder, subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_f32_and_f16_ports_pass_and_the_faulty_one_does_not(example):
    _, _, output = example
    assert re.findall(r"^exit status (\d)$", output, re.MULTILINE) == ["0", "0", "1"], output


def test_only_the_stage_that_lost_its_bias_differs(example, ulpscope):
    model, folder, _ = example
    options = ["--inputs", folder / "inputs.npz", "--precision", "f16"]
    report = ulpscope.json("check", model / "onnx" / "model.onnx", folder / "lost_bias.npz", *options, status=1)
    assert len(report["stages"]) == 1 + 6 * 9
    (stage,) = [stage for stage in report["stages"] if stage["verdict"] not in ("rounding", "identical")]
    assert (stage["port_name"], stage["name"]) == (FAULTY_STAGE, report["first_difference"])
