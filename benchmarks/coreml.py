"""Times `run` on a Core ML package and on the same model from ONNX, and measures its memory on a package of 1.1 GiB."""

import io
import logging
import subprocess
import tempfile
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from harness import COMMAND, best_seconds, children_seconds, measure_command

# On Linux, coremltools warns at length on import that it cannot predict.
logging.getLogger("coremltools").setLevel(logging.ERROR)
import coremltools as ct  # noqa: E402
from coremltools.converters.mil import Builder as mb  # noqa: E402
from coremltools.converters.mil.mil import types  # noqa: E402

TARGET = {"minimum_deployment_target": ct.target.iOS18, "skip_model_load": True}


class LastHiddenState(torch.nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.model = transformers.AutoModel.from_config(config)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x)[0]


def run_command(model: Path, precision: str) -> list[str | Path]:
    inputs, results = model.with_name("x.npy"), f"{model}.npy"
    return [COMMAND, "run", model, "--inputs", inputs, "--precision", precision, "-o", results]


def beside_onnx(name: str, config: Any, x: torch.Tensor, folder: Path) -> None:
    """The package is in f16 and the ONNX file in f32, as their converters write them by default."""
    models = folder / "model.mlpackage", folder / "model.onnx"
    exported = torch.export.export(LastHiddenState(config).eval(), (x,))
    ct.convert(exported.run_decompositions({}), **TARGET).save(str(models[0]))
    torch.onnx.export(exported, f=models[1], verbose=False)
    np.save(folder / "x.npy", x.numpy())
    for precision in ("f16", "f32", "f64"):
        commands = [[*run_command(model, precision), "--threads", "1"] for model in models]
        runs = [partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL) for command in commands]
        package, onnx = best_seconds(*runs, rounds=5, clock=children_seconds)
        ours, theirs = (np.load(f"{model}.npy").astype(np.float64) for model in models)
        assert np.abs(ours - theirs).max() < 0.02 * np.abs(theirs).max()
        print(f"{name:<10} {precision:<9} {package * 1e3:10.0f} {onnx * 1e3:8.0f} {package / onnx:6.2f}", flush=True)


def write_language_model(path: Path, tokens: int) -> None:
    """Writes a package with matrices of the shapes of Qwen3-0.6B, in f16."""
    noise = (np.random.default_rng(0).normal(size=1_000_003) / 50).astype(np.float16)

    def linear(x: Any, width: int) -> Any:
        return mb.linear(x=x, weight=np.resize(noise, (width, x.shape[-1])))

    def heads(x: Any, width: int) -> Any:
        split = mb.transpose(x=mb.reshape(x=linear(x, width), shape=[tokens, -1, 128]), perm=[1, 0, 2])
        return mb.tile(x=split, reps=[2048 // width, 1, 1])

    def build(ids: Any) -> Any:
        x = mb.gather(x=np.resize(noise, (151_936, 1024)), indices=ids)
        for _ in range(28):
            h = mb.layer_norm(x=x, axes=[-1])
            h = mb.scaled_dot_product_attention(query=heads(h, 2048), key=heads(h, 1024), value=heads(h, 1024))
            x = mb.add(x=x, y=linear(mb.reshape(x=mb.transpose(x=h, perm=[1, 0, 2]), shape=[tokens, -1]), 1024))
            h = mb.layer_norm(x=x, axes=[-1])
            x = mb.add(x=x, y=linear(mb.mul(x=mb.silu(x=linear(h, 3072)), y=linear(h, 3072)), 1024))
        return x

    program = mb.program([mb.TensorSpec((tokens,), types.int32)], ct.target.iOS18)(build)
    # coremltools' optimisation passes would store equal matrices once.
    options = {"pass_pipeline": ct.PassPipeline.EMPTY, "compute_precision": ct.precision.FLOAT32}
    ct.convert(program, package_dir=str(path), **options, **TARGET)


def real_size(folder: Path, tokens: int = 128) -> None:
    package = folder / "large.mlpackage"
    write_language_model(package, tokens)
    np.save(folder / "x.npy", np.arange(tokens, dtype=np.int32) * 1000)
    size = sum(file.stat().st_size for file in package.rglob("*.bin"))
    usage = measure_command(*run_command(package, "declared"))
    assert usage.status == 0
    assert np.isfinite(np.load(f"{package}.npy")).all()
    print(f"\n{size / 2**30:.2f} GiB on {tokens} tokens: {usage.seconds:.1f} s, peak {usage.peak_bytes / 1e9:.2f} GB")


def main() -> None:
    torch.manual_seed(0)
    minilm = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    resnet = transformers.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512])
    print("processor time on one thread, with random weights\nmodel      precision package ms  ONNX ms  ratio")
    # The converters draw progress bars.
    with torch.no_grad(), redirect_stderr(io.StringIO()), tempfile.TemporaryDirectory() as folder:
        beside_onnx("MiniLM", minilm, torch.randint(30_000, (1, 128), dtype=torch.int32), Path(folder))
        beside_onnx("ResNet-18", resnet, torch.randn(1, 3, 224, 224), Path(folder))
        real_size(Path(folder))


if __name__ == "__main__":
    main()
