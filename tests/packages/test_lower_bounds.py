"""What the package needs is declared, with a bound. scripts/oldest tries those bounds."""

import subprocess
import sys

from support.harness import REPOSITORY, optional_module

optional_module("torch")


def test_each_requirement_has_a_bound_to_try():
    bounds = subprocess.check_output([sys.executable, REPOSITORY / "scripts/lower_bounds.py"], text=True).split()
    assert {bound.partition("==")[0] for bound in bounds} >= {"python", "cmake", "numpy", "torch"}


def test_a_module_is_checked_and_exported_with_pytorch_alone(tmp_path):
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["onnx", "onnx_ir", "onnxscript", "ml_dtypes", "safetensors"]))
        import torch, ulpscope
        model, x = torch.nn.TransformerEncoderLayer(32, 2, 64).eval(), torch.randn(9, 2, 32)
        print(*(ulpscope.check(model, gain * model(x), x, precision="f32").verdict for gain in (1, 1.01)))
        print(ulpscope.check("m.onnx", model(x), ulpscope.torch.export(model, x, "m.onnx"), precision="f32").verdict)
    """
    verdicts = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert verdicts.split() == ["rounding", "differs", "rounding"]
