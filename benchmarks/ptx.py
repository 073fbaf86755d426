"""The PTX interpreter beside the same work done natively, and what its fault checks cost. It needs nvcc.

Arguments pick the kernels of ptx_kernels.cu to run, or "triton".
"""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

# NumPy reads these variables when it loads its BLAS.
os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np
import torch
import triton
import triton.language as tl
import ulpscope
from harness import best_seconds, entry_point

Array = np.ndarray[Any, Any]
POINTER = ctypes.c_void_p
CHAINS, CHAIN_THREADS, CHAIN_STEPS = 8, 8192, 4096


@dataclass
class Case:
    entry: str
    grid: list[int]
    block: list[int]
    inputs: list[Array]
    numbers: str
    peer_name: str
    # The peer returns the result that the kernel must have: bit for bit, unless the peer is NumPy.
    peer: Callable[[], Array]
    target: int | None = None


def scalar_chains(x: Array) -> Array:
    y = np.empty_like(x)
    chains = entry_point("benchmark_scalar_chains", POINTER, ctypes.c_int, ctypes.c_int, ctypes.c_float, POINTER)
    chains(x.ctypes.data, len(x), CHAIN_STEPS, 0.999, y.ctypes.data)
    return y


def emulated_gemm(a: Array, b: Array) -> Array:
    d = np.empty_like(a)
    multiply = entry_point("benchmark_mma", *[ctypes.c_char_p] * 3, ctypes.c_int64, *[POINTER] * 4, ctypes.c_int)
    multiply(b"hopper", b"f16", b"f32", len(a), a.ctypes.data, b.ctypes.data, None, d.ctypes.data, 1)
    return d


def softmax(x: Array) -> Array:
    powers: Array = np.exp(x - x.max(1, keepdims=True))
    powers /= powers.sum(1, keepdims=True)
    return powers


def cases() -> Iterator[Case]:
    random = np.random.default_rng(0)

    def normal(*shape: int) -> Array:
        return random.standard_normal(shape, np.float32)

    a, b = normal(2, 512, 512).astype(np.float16)
    peer = partial(emulated_gemm, a.astype(np.float32), b.astype(np.float32))
    yield Case("mma_gemm", [8, 8], [128], [a, b.T.copy()], "{ i32 = 512 }", "the emulated GEMM", peer, 10)
    yield Case("wgmma_gemm", [4, 4], [256], [a, b.T.copy()], "{ i32 = 512 }", "the emulated GEMM", peer, 5)
    x, numbers = normal(CHAIN_THREADS), f"{{ i32 = {CHAIN_STEPS} }}, {{ f32 = 0.999 }}"
    yield Case("chains", [len(x) // 256], [256], [x], numbers, "unvectorised C++", partial(scalar_chains, x), 4)
    a, b = normal(2, 256, 256)
    yield Case("shared_gemm", [16, 16], [16, 16], [a, b], "{ i32 = 256 }", "NumPy", partial(np.matmul, a, b), 100)
    a, b = normal(2, 2048, 1024)
    yield Case("softmax", [512], [32, 4], [a], "{ i32 = 1024 }", "NumPy", partial(softmax, a))
    yield Case("add", [a.size // 256], [256], [a, b], f"{{ i32 = {a.size} }}", "NumPy", partial(np.add, a, b))


def interpreter(case: Case, y: Array, source: Path, checks_faults: bool) -> Callable[[int], None]:
    """Returns a function that takes a number of threads, runs the kernel, and leaves its result in y."""
    buffers = {f"x{index}": array for index, array in enumerate(case.inputs)} | {"y": y}
    lines = ["version = 1", "[buffers]"]
    for name, array in buffers.items():
        role = "output" if array is y else "input"
        lines.append(f"{name} = {{ format = '{array.dtype}', shape = [{array.size}], role = '{role}' }}")
    lines += ["[[pass]]", f"source = '{source.name}'", f"entry = '{case.entry}'", f"grid = {case.grid}"]
    lines += [f"block = {case.block}", f"args = [{', '.join(map(repr, [*buffers][:-1]))}, {case.numbers}, 'y']"]
    (launch := source.with_suffix(".toml")).write_text("\n".join(lines))
    prepared = POINTER()
    prepare = entry_point("benchmark_ptx_prepare", ctypes.c_char_p, ctypes.c_bool, POINTER)
    prepare(bytes(launch), checks_faults, ctypes.byref(prepared))
    addresses = (POINTER * len(buffers))(*(array.ctypes.data for array in buffers.values()))
    return partial(entry_point("benchmark_ptx_run", POINTER, POINTER, ctypes.c_int), prepared, addresses)


def measure(case: Case, source: Path) -> None:
    expected = case.peer()
    y = np.empty_like(expected)
    checked, unchecked = (interpreter(case, y, source, checks_faults) for checks_faults in (True, False))
    checked(1)
    # Sums of 256 products near 1 depend on the order of their terms.
    if not (
        np.array_equal(y, expected) if case.peer_name != "NumPy" else np.allclose(y, expected, rtol=1e-5, atol=2e-4)
    ):
        raise SystemExit(f"{case.entry} differs from its peer")
    ours, bare, peer = best_seconds(partial(checked, 1), partial(unchecked, 1), case.peer, clock=time.thread_time)
    alone, shared = best_seconds(partial(checked, 1), partial(checked, 2), rounds=3)
    times = f"{ours * 1e3:8.1f}  {peer * 1e3:6.1f}  {ours / peer:5.1f}x  {f'{case.target}x' if case.target else '-':>6}"
    print(f"{case.entry:<12} {times}  {ours / bare - 1:+6.0%}  {alone / shared:10.2f}x  {case.peer_name}", flush=True)
    if case.entry == "chains":
        rate = CHAINS * CHAIN_STEPS * CHAIN_THREADS / 32 / ours
        print(f"{'':<12} {rate / 1e6:.0f} million fused multiply-add instructions of a warp in a second")


def row_softmax(x: tl.tensor, y: tl.tensor) -> None:
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(y + i, tl.softmax(tl.load(x + i)))


def measure_triton_launch() -> None:
    kernel, x = triton.jit(row_softmax), torch.randn(8, 256)
    with ulpscope.triton.on_cpu():
        (seconds,) = best_seconds(lambda: kernel[(8,)](x, torch.empty_like(x)), rounds=200)
    print(f"a warm launch of a Triton softmax of 8 rows of 256 takes {seconds * 1e3:.2f} ms; the target is 2 ms")


def main() -> None:
    print("Milliseconds of CPU time on one thread. `checks` is what looking for races and unwritten memory adds.")
    print("kernel       ulpscope    peer   ratio  target  checks  two threads  the peer is")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "kernels.ptx"
        command: list[str | Path] = ["nvcc", "-ptx", "-arch=sm_90a", "-o", source]
        subprocess.run([*command, Path(__file__).with_name("ptx_kernels.cu")], check=True)
        for case in cases():
            if case.entry in (sys.argv[1:] or [case.entry]):
                measure(case, source)
    if "triton" in (sys.argv[1:] or ["triton"]):
        measure_triton_launch()


if __name__ == "__main__":
    main()
