"""Emulated matrix units at 1024^3 beside NumPy's ordinary f32 GEMM and the mmasim package, on one thread and on two.

Arguments pick the units to run.
"""

import ctypes
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

# NumPy reads these variables when it loads its BLAS.
os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import ml_dtypes
import numpy as np
import torch
from harness import best_seconds, entry_point
from mmasim.amd.sim import MFMA
from mmasim.nv_ptx.sim import MMA, WGMMA

SIZE = 1024
# mmasim would take minutes at the full size, so it computes one corner of the result.
CORNER = 64
# The plain GEMM is repeated so that both sides are timed over about as long. The best of many short runs would catch
# quieter moments.
PLAIN_REPEATS = 6

GRIDS: dict[str, Any] = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "mxfp8": ml_dtypes.float8_e4m3fn,
    "nvfp4": ml_dtypes.float4_e2m1fn,
}

# Each row has the unit, its operands and result, the target as a fraction of the f32 GEMM's rate, and the same
# instruction in mmasim.
CASES: list[tuple[str, str, str, float | None, Any]] = [
    ("hopper", "f16", "f32", 1 / 4, MMA("Hopper", "m16n8k16.f32.f16.f16.f32")),
    ("hopper", "f16", "f16", 1 / 10, MMA("Hopper", "m16n8k16.f16.f16.f16.f16")),
    ("hopper", "bf16", "f32", 1 / 10, MMA("Hopper", "m16n8k16.f32.bf16.bf16.f32")),
    ("hopper", "tf32", "f32", 1 / 10, MMA("Hopper", "m16n8k8.f32.tf32.tf32.f32")),
    ("hopper", "e4m3", "f32", 1 / 10, None),
    ("hopper-wgmma", "e4m3", "f32", 1 / 10, WGMMA("Hopper", "m64n8k32.f32.e4m3.e4m3")),
    ("volta", "f16", "f32", 1 / 10, MMA("Volta", "m8n8k4.f32.f16.f16.f32")),
    ("volta", "f16", "f16", 1 / 10, MMA("Volta", "m8n8k4.f16.f16.f16.f16")),
    ("ampere", "f16", "f32", 1 / 10, MMA("Ampere", "m16n8k16.f32.f16.f16.f32")),
    ("ampere", "tf32", "f32", 1 / 10, MMA("Ampere", "m16n8k8.f32.tf32.tf32.f32")),
    ("ada", "e4m3", "f32", 1 / 10, MMA("Ada Lovelace", "m16n8k32.f32.e4m3.e4m3.f32")),
    ("blackwell-tcgen05", "e4m3", "f32", 1 / 10, MMA("RTX Blackwell", "m16n8k32.f32.e4m3.e4m3.f32")),
    ("blackwell-tcgen05", "mxfp8", "f32", 1 / 10, None),
    ("blackwell-tcgen05", "nvfp4", "f32", None, None),
    ("cdna1", "f16", "f32", 1 / 40, MFMA("CDNA1", "f32_16x16x16f16")),
    ("cdna1", "bf16", "f32", 1 / 40, MFMA("CDNA1", "f32_16x16x8bf16")),
    ("cdna2", "f16", "f32", 1 / 40, MFMA("CDNA2", "f32_16x16x16f16")),
    ("cdna2", "bf16", "f32", 1 / 40, MFMA("CDNA2", "f32_16x16x8bf16")),
    ("cdna3", "f16", "f32", 1 / 40, None),
    ("cdna3", "tf32", "f32", 1 / 40, None),
    ("cdna3", "e4m3fnuz", "f32", 1 / 40, None),
    ("rdna3", "f16", "f32", 1 / 40, None),
    ("rdna4", "f16", "f32", 1 / 40, None),
    ("exact", "f16", "f32", None, None),
    ("exact", "e4m3", "f16", None, None),
]

Array = np.ndarray[Any, Any]


def plain_products(a: Array, b: Array, out: Array) -> None:
    for _ in range(PLAIN_REPEATS):
        np.matmul(a, b, out)


def mmasim_rate(instruction: Any, a: Array, b: Array, ours: Array) -> float:
    """Returns mmasim's multiply-adds per second, after checking that it gives the same bits as ulpscope."""
    rows = torch.from_numpy(a[:CORNER]).to(instruction.a_type)[:, None, :].expand(-1, CORNER, -1)
    columns = torch.from_numpy(b.T[:CORNER]).to(instruction.b_type)[None, :, :].expand(CORNER, -1, -1)
    compute = partial(instruction.dpa, rows, columns, torch.zeros(CORNER, CORNER, dtype=instruction.c_type))
    if not np.array_equal(compute().float().numpy(), ours[:CORNER, :CORNER]):
        raise SystemExit("the results differ from mmasim's")
    return CORNER * CORNER * SIZE / best_seconds(compute, rounds=2, clock=time.thread_time)[0]


def main() -> None:
    text, pointer = ctypes.c_char_p, ctypes.c_void_p
    multiply = entry_point("benchmark_mma", text, text, text, ctypes.c_int64, *[pointer] * 4, ctypes.c_int)
    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    scales = np.exp2(random.integers(-3, 3, (SIZE, SIZE))).astype(np.float32)
    d, plain = np.zeros((2, SIZE, SIZE), np.float32)
    print("Rates are in G multiply-adds a second of CPU time, on one thread. The speed-up of two threads needs two")
    print("idle cores. That by CPU time is what they would give if neither had to wait.")
    print("unit               operands  result  ulpscope  f32 GEMM   share  target  mmasim  two threads  by CPU time")
    for unit, operands, result, target, instruction in CASES:
        if unit not in (sys.argv[1:] or [unit]):
            continue
        a, b = random.standard_normal((2, SIZE, SIZE)).astype(GRIDS[operands]).astype(np.float32)
        addresses = [array.ctypes.data for array in (a, b, scales, d)]
        ours: Callable[[int], None] = partial(
            multiply, unit.encode(), operands.encode(), result.encode(), SIZE, *addresses
        )
        one, peer = best_seconds(partial(ours, 1), partial(plain_products, a, b, plain), clock=time.thread_time)
        peer /= PLAIN_REPEATS
        alone, shared = best_seconds(partial(ours, 1), partial(ours, 2), rounds=3)
        work_alone, work_shared = best_seconds(partial(ours, 1), partial(ours, 2), rounds=3, clock=time.process_time)
        rates = f"{SIZE**3 / one / 1e9:8.2f}  {SIZE**3 / peer / 1e9:8.1f}  {peer / one:6.1%}"
        wanted = f"{target:.1%}" if target else "-"
        simulated = f"{mmasim_rate(instruction, a, b, d) / 1e9:.3f}" if instruction else "-"
        speedup = f"{alone / shared:10.2f}x  {2 * work_alone / work_shared:10.2f}x"
        print(f"{unit:<18} {operands:<9} {result:<7} {rates}  {wanted:>6}  {simulated:>6}  {speedup}", flush=True)


if __name__ == "__main__":
    main()
