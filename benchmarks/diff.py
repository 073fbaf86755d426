"""`ulpscope diff` on two large f32 files, beside a plain read of both and torch.testing.assert_close.

Usage: diff.py [MiB in each file]. The files are in the page cache. Private memory is the peak of RssAnon, so it leaves
out the mapped files. The read runs on one thread and diff on all, so the ratio of their CPU times is shown too.
"""

import contextlib
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from harness import COMMAND, best_seconds, children_seconds
from numpy.typing import NDArray

Array = NDArray[np.float32]
COLUMNS = 4096
PIECE_ROWS = 1024  # 16 MiB
PEER_LIMIT_MIB = 512  # assert_close needs several times the files' size in memory.


def write(path: Path, mebibytes: int, change: Callable[[Array], Array]) -> None:
    pieces = mebibytes // 16
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (pieces * PIECE_ROWS, COLUMNS)}
        np.lib.format.write_array_header_1_0(file, header)
        for seed in range(pieces):
            change(np.random.default_rng(seed).standard_normal((PIECE_ROWS, COLUMNS), np.float32)).tofile(file)


def one_step_up(values: Array) -> Array:
    return np.nextafter(values, np.float32(np.inf))


def wrong_tail(values: Array) -> Array:
    values[:, -32:] += values[:, :32]
    return one_step_up(values)


def noisy(values: Array) -> Array:
    return values + values[::-1] / np.float32(1000)


def plain_read(*paths: Path) -> None:
    buffer = bytearray(1 << 20)
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def assert_close(reference: Path, port: Path) -> None:
    with contextlib.suppress(AssertionError):
        torch.testing.assert_close(torch.from_numpy(np.load(port)), torch.from_numpy(np.load(reference)))


def diff(status: int, *arguments: object) -> None:
    result = subprocess.run([COMMAND, "diff", *map(str, arguments)], capture_output=True, text=True, check=False)
    if result.returncode != status:
        raise SystemExit(f"exit {result.returncode}, not {status}:\n{result.stdout}{result.stderr}")


def private_megabytes(*arguments: object) -> float:
    peak = 0
    with subprocess.Popen([COMMAND, "diff", *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if found := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, int(found[1]))
            time.sleep(0.001)
    return peak / 1000


def large_files(folder: Path, mebibytes: int) -> None:
    reference, port = folder / "reference.npy", folder / "port.npy"
    write(reference, mebibytes, lambda values: values)
    cases: list[tuple[str, Callable[[Array], Array], int, list[str]]] = [
        ("passes", one_step_up, 0, []),
        ("passes --rtol", one_step_up, 0, ["--rtol", "1e-6", "--atol", "1e-9"]),
        ("passes --ulp", one_step_up, 0, ["--ulp", "1"]),
        ("wrong tail", wrong_tail, 1, []),
        ("noise, no pattern", noisy, 3, []),
        ("noise --rtol", noisy, 1, ["--rtol", "1e-6", "--atol", "1e-9"]),
    ]
    print(f"{mebibytes} MiB each          read, s   diff, s  to read  in CPU time  assert_close to read  private MB")
    written = None
    rounds = 5 if mebibytes <= PEER_LIMIT_MIB else 2
    for name, change, status, options in cases:
        if change is not written:
            write(port, mebibytes, written := change)
        contestants = [partial(plain_read, reference, port), partial(diff, status, reference, port, *options)]
        if mebibytes <= PEER_LIMIT_MIB and not options:
            contestants.append(partial(assert_close, reference, port))
        read_cpu, own_cpu = best_seconds(
            *contestants[:2], rounds=rounds, clock=lambda: time.process_time() + children_seconds()
        )
        read, own, *peer = best_seconds(*contestants, rounds=rounds)
        peer_ratio = f"{peer[0] / read:.1f}" if peer else "-"
        memory = private_megabytes(reference, port, *options)
        ratios = f"{own / read:8.2f} {own_cpu / read_cpu:12.2f} {peer_ratio:>21}"
        print(f"{name:<21} {read:8.3f} {own:9.3f} {ratios} {memory:11.1f}", flush=True)


def archives(folder: Path, mebibytes: int) -> None:
    """The checksums of a stored archive cost one more pass over it."""
    reference, port = folder / "reference.npz", folder / "port.npz"
    values = np.random.default_rng(0).standard_normal((mebibytes * PIECE_ROWS // 16, COLUMNS), np.float32)
    np.savez(reference, x=values)
    np.savez(port, x=one_step_up(values))
    contestants = partial(plain_read, reference, port), partial(diff, 0, reference, port)
    read_cpu, own_cpu = best_seconds(*contestants, rounds=5, clock=lambda: time.process_time() + children_seconds())
    read, own = best_seconds(*contestants, rounds=5)
    print(f"{'passes, in .npz':<21} {read:8.3f} {own:9.3f} {own / read:8.2f} {own_cpu / read_cpu:12.2f}", flush=True)


def many_tensors(folder: Path, count: int = 10_000) -> None:
    values = np.random.default_rng(0).standard_normal((count, 8, 32), np.float32)
    reference, port = folder / "reference.npz", folder / "port.npz"
    np.savez(reference, **{f"layers.{i}.mlp": value for i, value in enumerate(values)})
    for name, key, tensors, status in (
        ("paired by name", "layers.{}.mlp", one_step_up(values), 0),
        ("paired by content", "blk.{}.ffn_out", one_step_up(values), 0),
        ("all failing", "layers.{}.mlp", values[:, ::-1], 1),
    ):
        np.savez(port, **{key.format(i): value for i, value in enumerate(tensors)})
        (seconds,) = best_seconds(partial(diff, status, reference, port), rounds=2)
        print(f"{count} tensors of 256 elements, {name}: {seconds:.2f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        mebibytes = int(sys.argv[1]) if len(sys.argv) > 1 else 256
        large_files(Path(folder), mebibytes)
        archives(Path(folder), min(mebibytes, PEER_LIMIT_MIB))
        many_tensors(Path(folder))


if __name__ == "__main__":
    main()
