"""The FP8 Swin layers: speed beside our f64 GEMM, memory at 1920 x 1080, and the codes that real hardware changes."""

import ctypes
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import COMMAND, best_seconds, entry_point, measure_command

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.swin_port import LAYERS, Port, random_layer

SIDE = 128
BLOCKS = (SIDE // 8) ** 2
GEMM_SIDE = 1024
UNITS = ["ada", "hopper", "blackwell-rtx"]


def multiply_adds(layer: str) -> int:
    """Returns the layer's multiply-adds for one block of 8 x 8 tokens."""
    c, heads, merge_outputs, expand_inputs = map(int, LAYERS[layer])
    width = 32 * heads
    return 64 * (3 * c * width + 2 * 16 * width + 8 * c * c) + 16 * 4 * c * (merge_outputs + expand_inputs)


def speed(files: dict[str, Path]) -> None:
    swin = entry_point("benchmark_swin", ctypes.c_char_p, ctypes.c_char_p, ctypes.c_int)
    gemm = entry_point("benchmark_gemm", *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 3, ctypes.c_int)
    matrices = np.random.default_rng(0).normal(size=(3, GEMM_SIDE, GEMM_SIDE))
    print(f"{SIDE} x {SIDE} pixels; rates are in 1e9 multiply-adds a second; the target is a ratio of 0.33")
    print("layer  threads  ms a block   rate  f64 GEMM  ratio")
    for layer, path in files.items():
        for threads in (1, 2):
            own, peer = best_seconds(
                partial(swin, bytes(path), b"unit=exact", threads),
                partial(gemm, *(matrix.ctypes.data for matrix in matrices), *[GEMM_SIDE] * 3, threads),
                rounds=11,
                clock=time.thread_time if threads == 1 else time.perf_counter,
            )
            rate, peer_rate = BLOCKS * multiply_adds(layer) / own / 1e9, GEMM_SIDE**3 / peer / 1e9
            rates = f"{rate:6.1f} {peer_rate:9.1f} {rate / peer_rate:6.2f}"
            print(f"{layer:<6} {threads:7} {1e3 * own / BLOCKS:11.3f} {rates}")

    ada, numpy = best_seconds(
        partial(swin, bytes(files["enc1"]), b"unit=ada", 1),
        partial(Port(dict(np.load(files["enc1"]))).block, 0, 0),
        clock=time.thread_time,
    )
    print(f"a block of enc1 takes {1e3 * ada / BLOCKS:.2f} ms with unit=ada, and {1e3 * numpy:.1f} ms in NumPy")


def memory(folder: Path) -> None:
    print("\nenc1 at      seconds  tensors MB  peak MB")
    for width, height in [(960, 540), (1920, 1080)]:
        file = random_layer("enc1", width, 54, (4, 4))
        file["config"][5] = height
        file["input"] = np.tile(file["input"], (1, height // 54, 1, 1))
        source, result = folder / "large.npz", folder / "large.safetensors"
        np.savez(source, **file)
        usage = measure_command(COMMAND, "run", f"swin-fp8:{source}", "-o", result)
        assert usage.status == 0
        tensors = source.stat().st_size + result.stat().st_size
        print(f"{f'{width} x {height}':<12} {usage.seconds:7.1f} {tensors / 1e6:11.0f} {usage.peak_bytes / 1e6:8.0f}")


def changed_codes(files: dict[str, Path], folder: Path) -> None:
    print("\noutput codes that differ from the idealised sum's")
    print("layer    codes" + "".join(f"{unit:>22}" for unit in UNITS))
    for layer, path in files.items():
        outputs = []
        for unit in ["exact", *UNITS]:
            command = [COMMAND, "run", f"swin-fp8:{path}", "--set", f"unit={unit}", "--stages", "output"]
            subprocess.run([*map(str, command), "-o", str(folder / "output.bin")], check=True, capture_output=True)
            outputs.append(np.fromfile(folder / "output.bin", np.uint8))
        counts = [int(np.count_nonzero(output != outputs[0])) for output in outputs[1:]]
        cells = "".join(f"{f'{count} ({count / outputs[0].size:.3%})':>22}" for count in counts)
        print(f"{layer:<6} {outputs[0].size:7}{cells}")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {layer: folder / f"{layer}.npz" for layer in LAYERS}
        for layer, path in files.items():
            np.savez(path, **random_layer(layer, SIDE, SIDE, (0, 0)))
        speed(files)
        memory(folder)
        changed_codes(files, folder)


if __name__ == "__main__":
    main()
