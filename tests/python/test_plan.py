"""`plan`, held to PyTorch's own arithmetic and to onnxruntime's converter."""

import tomllib

import pytest
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")
onnx = optional_module("onnx")

DRAW = torch.Generator().manual_seed(0)
X, WEIGHT = torch.randn(16, 64, generator=DRAW), torch.randn(64, 64, generator=DRAW) / 8


def normed(x):
    return (x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()) @ WEIGHT


def cancelling(x):
    return ((x + 500) - 500).tanh() @ WEIGHT


def error_of(function, x, precision):
    result, exact = us.run(function, x, precision=precision)["output"], us.run(function, x, precision="f64")["output"]
    return float((torch.tensor(result).double() - torch.tensor(exact)).norm() / torch.tensor(exact).norm())


def test_a_model_that_fits_needs_nothing():
    plan = us.plan(normed, X, precision="f16")
    assert (plan.stages, plan.work_in_f32) == ((), 0)


def test_the_writer_and_the_readers_of_a_large_value_stay_wide(tmp_path):
    x = X.clone()
    x[:, 3] = 400
    plan = us.plan(normed, x, precision="f16,unit=hopper", output=tmp_path / "plan.toml")
    written = tomllib.loads((tmp_path / "plan.toml").read_text())
    assert {override["operator"] for override in written["override"]} == {"Pow", "ReduceMean"}
    assert written["unit"] == "hopper"
    assert error_of(normed, x, tmp_path / "plan.toml") == pytest.approx(plan.error)
    assert plan.error < 2e-3
    assert plan.work_in_f32 < 0.05


def test_no_override_for_accuracy_can_be_dropped(tmp_path):
    plan = us.plan(cancelling, X, precision="f16", max_error=0.002)
    assert plan.stages
    assert plan.work_in_f32 < 0.1

    def error_with(stages):
        overrides = "".join(f'[[override]]\nstage = "{stage}"\nprecision = "f32"\n' for stage in stages)
        (tmp_path / "own.toml").write_text(f'version = 1\nprecision = "f16"\n{overrides}')
        return error_of(cancelling, X, tmp_path / "own.toml")

    assert error_with(plan.stages) <= 0.002
    assert all(error_with(set(plan.stages) - {stage}) > 0.002 for stage in plan.stages)


def test_a_mask_is_no_overflow():
    mask = torch.full((16, 64), torch.finfo(torch.float32).min).triu(1)
    assert us.plan(lambda x: (x + mask).softmax(-1), X, precision="f16").stages == ()


def test_the_printed_lines_convert_the_model(ulpscope):
    converter = optional_module("onnxruntime.transformers.onnx_model")
    path, port = ulpscope.folder / "model.onnx", ulpscope.folder / "port.onnx"
    inputs = us.torch.export(normed, X * 300, path)
    us.save(ulpscope.folder / "x.npz", inputs)
    printed = ulpscope("plan", path, "--inputs", "x.npz", "--precision", "f16", "-o", "plan.toml").stdout
    code = printed.partition("for a converter:\n")[2].partition("  # coremltools")[0]

    def verdict(lines):
        names = {"OnnxModel": converter.OnnxModel, "onnx": onnx, "path": path}
        exec("\n".join(line.strip() for line in lines.splitlines()), names)
        names["model"].save_model_to_file(str(port))
        return us.check(path, port, inputs, precision=ulpscope.folder / "plan.toml").verdict

    assert verdict(code) == "rounding"
    assert verdict(code.replace("node_block_list=in_f32", "node_block_list=[]")) == "differs"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_error": 1e-12}, "even with every operation in f32"),
        ({"max_error": -1}, "above 0"),
        ({"output": "plan.json"}, "ends in .toml"),
        ({"precision": "declared"}, "storage format"),
    ],
)
def test_what_cannot_be_planned(options, words):
    with pytest.raises(us.Error, match=words):
        us.plan(normed, X, **{"precision": "f16", **options})
