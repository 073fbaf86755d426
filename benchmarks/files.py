"""Reading each kind of file and taking its range and mean, beside the file's own library, on one thread.

Both sides read in row-major order, as a comparison must. ulpscope's time includes starting the process. The files are
in the page cache.
"""

import json
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors.numpy
import torch
from harness import COMMAND, best_seconds

Loader = Callable[[Path], Iterable[Any]]


def write_q4_k(path: Path, rows: int) -> None:
    # With the top exponent bits clear, every scale is finite.
    blocks = np.random.default_rng(0).integers(0, 64, (rows, 16 * 144), np.uint8)
    writer = gguf.GGUFWriter(path, "benchmark")
    writer.add_tensor("w", blocks, raw_dtype=gguf.GGMLQuantizationType.Q4_K)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def cases(folder: Path) -> Iterator[tuple[str, Loader]]:
    """Writes each file, and gives its name and the peer's way to load it."""
    large = np.random.default_rng(0).standard_normal((8192, 4096), np.float32)
    small = {f"layer{index}": large[0, :256] for index in range(10_000)}
    np.save(folder / "128_MiB.npy", large)
    yield "128_MiB.npy", lambda path: [np.load(path)]
    np.save(folder / "fortran_128_MiB.npy", large.T)
    yield "fortran_128_MiB.npy", lambda path: [np.ascontiguousarray(np.load(path))]
    np.savez_compressed(folder / "deflated_32_MiB.npz", large[:2048])
    yield "deflated_32_MiB.npz", lambda path: np.load(path).values()
    write_q4_k(folder / "q4_k_32M.gguf", 8192)
    yield "q4_k_32M.gguf", lambda path: [gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(path).tensors]
    np.savetxt(folder / "2M.csv", large[:512], "%.8g", ",")
    yield "2M.csv", lambda path: [np.loadtxt(path, delimiter=",")]
    (folder / "2M.json").write_text(json.dumps(large[:512].tolist()))
    yield "2M.json", lambda path: [np.array(json.loads(path.read_text()))]
    safetensors.numpy.save_file(small, folder / "10000.safetensors")
    yield "10000.safetensors", lambda path: safetensors.numpy.load_file(path).values()
    torch.save({name: torch.tensor(array) for name, array in small.items()}, folder / "10000.pt")
    yield "10000.pt", lambda path: [tensor.numpy() for tensor in torch.load(path).values()]
    (folder / "10000_files").mkdir()
    for name, array in small.items():
        np.save(folder / "10000_files" / name, array)
    yield "10000_files", lambda path: map(np.load, path.iterdir())


def summarise(load: Loader, path: Path) -> list[tuple[float, float, float]]:
    return [(array.min(), array.max(), array.mean(dtype=np.float64)) for array in load(path)]


def main() -> None:
    torch.set_num_threads(1)
    print("file                  ulpscope s  peer s  speed-up")
    with tempfile.TemporaryDirectory() as folder:
        for name, load in cases(Path(folder)):
            command = [str(COMMAND), "inspect", f"{folder}/{name}", "--threads", "1"]
            own, peer = best_seconds(
                partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True),
                partial(summarise, load, Path(folder, name)),
                rounds=3,
            )
            print(f"{name:<21} {own:10.3f} {peer:7.3f} {peer / own:9.2f}")


if __name__ == "__main__":
    main()
