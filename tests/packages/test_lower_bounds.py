"""The oldest onnx packages that pyproject.toml allows, beside today's PyTorch. scripts/oldest tries every bound."""

import os
import subprocess
import sys

from support.harness import REPOSITORY


def test_a_module_is_checked_with_the_oldest_onnx_and_onnxscript(tmp_path):
    bounds = subprocess.check_output([sys.executable, REPOSITORY / "scripts/lower_bounds.py"], text=True).split()
    oldest = [bound for bound in bounds if bound.startswith("onnx")]
    assert len(oldest) == 2
    install = ["install", "-q", "--no-deps", "--no-compile", "--root-user-action=ignore", "--target", tmp_path]
    subprocess.run([sys.executable, "-m", "pip", *install, *oldest], check=True)
    script = f"""if True:
        import onnx, onnxscript, torch, ulpscope
        assert onnx.__file__.startswith({str(tmp_path)!r}) and onnxscript.__file__.startswith({str(tmp_path)!r})
        model, x = torch.nn.TransformerEncoderLayer(32, 2, 64).eval(), torch.randn(9, 2, 32)
        print(*(ulpscope.check(model, gain * model(x), x, precision="f32").verdict for gain in (1, 1.01)))
    """
    path = os.pathsep.join([str(tmp_path), os.environ["PYTHONPATH"]])
    verdicts = subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": path}, text=True)
    assert verdicts == "rounding differs\n"
