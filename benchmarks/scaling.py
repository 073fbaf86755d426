"""Whole commands on one thread, and the same with ten times the work. The PTX row needs nvcc.

Arguments pick the jobs to run.
"""

import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from harness import COMMAND, best_seconds, children_seconds
from onnx import helper, numpy_helper

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
CUDA_INPUTS = runpy.run_path(str(EXAMPLES / "cuda" / "make_inputs.py"))
MODEL = EXAMPLES / "wgsl" / "model.onnx"
RANDOM = np.random.default_rng(0)

Words = list[str | Path]


def normal(*shape: int) -> Any:
    return RANDOM.standard_normal(shape, np.float32)


def call(words: Words, folder: Path) -> str:
    """Returns what the command prints. It may find a difference, but no error."""
    done = subprocess.run([COMMAND, *words, "--threads", "1"], cwd=folder, check=False, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        raise SystemExit(done.stdout + done.stderr)
    return done.stdout


def convert(folder: Path, scale: int) -> Words:
    np.save(folder / "x.npy", normal(scale << 23))
    return ["convert", "x.npy", "y.safetensors", "--dtype", "e4m3"]


def diff(folder: Path, scale: int) -> Words:
    np.save(folder / "x.npy", x := normal(scale << 23))
    np.save(folder / "y.npy", np.nextafter(x, 9))
    return ["diff", "x.npy", "y.npy"]


def mma(folder: Path, scale: int) -> Words:
    np.savez(folder / "x.npz", a=np.float16(normal(scale << 10, 1024)), b=np.float16(normal(1024, 1024)))
    return ["mma", "gemm", "x.npz:a", "x.npz:b", "--unit", "hopper", "-o", "y.npy"]


def pack(folder: Path, scale: int) -> Words:
    np.save(folder / "x.npy", RANDOM.integers(-1, 2, (scale * 2560, 6912), np.int8))
    return ["layout", "pack", "bitnet-w2a8", "x.npy", "-o", "y.npy"]


def run(folder: Path, scale: int, model: Path = MODEL) -> Words:
    np.save(folder / "x.npy", normal(scale * 4000, 75))
    return ["run", model, "--inputs", "x.npy", "-o", "y.npy"]


def check(folder: Path, scale: int) -> Words:
    call([*run(folder, scale), "--precision", "f16"], folder)
    return ["check", MODEL, "y.npy", "--inputs", "x.npy", "--precision", "f16"]


def content(folder: Path, scale: int) -> Words:
    """The stages' names do not pair, and each stage resembles its neighbours, as in a residual stream."""
    stream = normal(256) + np.cumsum(0.05 * normal(scale * 1000, 256), axis=0)
    np.savez(folder / "x.npz", **{f"layer{i}": stage for i, stage in enumerate(stream)})
    np.savez(folder / "y.npz", **{f"node{i}": stage.astype(np.float16) for i, stage in enumerate(stream)})
    return ["diff", "x.npz", "y.npz"]


def save_residual_blocks(path: Path, weights: Any) -> None:
    """A pre-norm feed-forward block for each pair of matrices. The inner values are named after the file."""
    width = weights.shape[-1]
    nodes, constants, stream = [], {"gain": np.ones(width, weights.dtype)}, "x"
    for block, pair in enumerate(weights):
        up, down, normed, raised, bent, lowered, total = (f"{path.stem}_{7 * block + i}" for i in range(7))
        constants |= {up: pair[0], down: pair[1]}
        nodes += [
            helper.make_node("LayerNormalization", [stream, "gain"], [normed]),
            helper.make_node("MatMul", [normed, up], [raised]),
            helper.make_node("Tanh", [raised], [bent]),
            helper.make_node("MatMul", [bent, down], [lowered]),
            helper.make_node("Add", [stream, lowered], [stream := "y" if block == len(weights) - 1 else total]),
        ]
    element = helper.np_dtype_to_tensor_dtype(weights.dtype)
    x, y = (helper.make_tensor_value_info(name, element, ["tokens", width]) for name in "xy")
    graph = helper.make_graph(nodes, "blocks", [x], [y], [numpy_helper.from_array(v, k) for k, v in constants.items()])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def graph(folder: Path, scale: int) -> Words:
    """A conversion to f16 as the port, with 500 nodes or 5,000."""
    weights = normal(scale * 100, 2, 32, 32) / 8
    save_residual_blocks(folder / "model.onnx", weights)
    save_residual_blocks(folder / "other.onnx", np.float16(weights))
    np.save(folder / "x.npy", normal(16, 32))
    return ["check", "model.onnx", "other.onnx", "--inputs", "x.npy"]


def cause(folder: Path, scale: int) -> Words:
    """One transposed weight in the middle of 8 blocks or 80, with only the output dumped."""
    weights = normal(scale * 8, 2, 64, 64) / 16
    save_residual_blocks(folder / "model.onnx", weights)
    weights[scale * 4, 1] = weights[scale * 4, 1].T.copy()
    save_residual_blocks(folder / "other.onnx", weights)
    np.save(folder / "x.npy", normal(32, 64))
    call(["run", "other.onnx", "--inputs", "x.npy", "--precision", "f32", "-o", "y.npy"], folder)
    words: Words = ["check", "model.onnx", "y.npy", "--inputs", "x.npy", "--precision", "f32"]
    if "weight_transposed" not in (report := call(words, folder)):
        raise SystemExit(f"The cause was not found:\n{report}")
    return words


def swin(folder: Path, scale: int) -> Words:
    np.savez(folder / "x.npz", **CUDA_INPUTS["swin_inputs"](128, scale * 128))
    return ["run", "swin-fp8:x.npz", "-o", "y.npz"]


def ptx(folder: Path, scale: int) -> Words:
    np.savez(folder / "x.npz", **CUDA_INPUTS["swin_inputs"](64, scale * 64))
    subprocess.run(["nvcc", "-ptx", "-arch=sm_89", EXAMPLES / "cuda" / "swin.cu"], cwd=folder, check=True)
    (folder / "swin.toml").write_text((EXAMPLES / "cuda" / "swin.toml").read_text().replace(".cu", ".ptx"))
    return ["run", "swin.toml", "--inputs", "x.npz", "-o", "y.npz"]


JOBS: dict[str, Callable[[Path, int], Words]] = {
    job.__name__: job for job in (convert, diff, mma, pack, run, check, content, graph, cause, swin, ptx)
}
JOBS["wgsl"] = partial(run, model=EXAMPLES / "wgsl" / "f32.toml")


def main() -> None:
    print("job      CPU seconds  with ten times the work  ratio")
    for name in sys.argv[1:] or JOBS:
        with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
            folders = {1: Path(small), 10: Path(large)}
            commands = [partial(call, JOBS[name](folder, scale), folder) for scale, folder in folders.items()]
            once, tenfold = best_seconds(*commands, rounds=3, clock=children_seconds)
        print(f"{name:<8} {once:11.3f} {tenfold:24.3f} {tenfold / once:6.1f}", flush=True)


if __name__ == "__main__":
    main()
