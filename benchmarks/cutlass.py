"""CUTLASS's GEMMs under `ulpscope exec`, against the bits of `ulpscope mma`. nvcc compiles them for minutes."""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import ulpscope
from harness import COMMAND, kernel_libraries

# No extent is a multiple of a tile's.
M, N, K = 296, 264, 400


@dataclass
class Variant:
    name: str
    target: str
    unit: str
    dtype: Any
    b_is_transposed: bool


# The variants are in the order of their numbers in cutlass_gemm.cu.
VARIANTS = [
    Variant("sm80, f16", "80", "ampere", np.float16, False),
    Variant("sm90, f16, cooperative, clusters of 2", "90a", "hopper-wgmma", np.float16, False),
    Variant("sm90, bf16, ping-pong, clusters of 4", "90a", "hopper-wgmma", ml_dtypes.bfloat16, True),
    Variant("sm90, e4m3", "90a", "hopper-wgmma", ml_dtypes.float8_e4m3fn, True),
]


def compile_variant(number: int, program: Path) -> None:
    target = f"compute_{VARIANTS[number].target}"
    flags = ["-std=c++17", "-w", "-lineinfo", "--expt-relaxed-constexpr", "-DNDEBUG", f"-DVARIANT={number}"]
    flags += ["-cudart", "shared", "-gencode", f"arch={target},code={target}"]
    flags += [f"-I{kernel_libraries() / 'cutlass_library' / 'source' / 'include'}"]
    subprocess.run(["nvcc", *flags, Path(__file__).with_name("cutlass_gemm.cu"), "-o", program], check=True)


def has_the_bits(variant: Variant, program: Path) -> bool:
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(variant.dtype) for shape in ((M, K), (K, N)))
    a.tofile(program.with_name("a.bin"))
    (b.T if variant.b_is_transposed else b).tofile(program.with_name("b.bin"))
    start = time.perf_counter()
    subprocess.run([COMMAND, "exec", "--", program, str(M), str(N), str(K)], cwd=program.parent, check=True)
    seconds = time.perf_counter() - start
    d = np.fromfile(program.with_name("d.bin"), np.uint32).reshape(M, N)
    equal = np.count_nonzero(d == ulpscope.mma(a, b, unit=variant.unit).view(np.uint32))
    print(
        f"{variant.name:<40} {seconds:5.2f} s  {equal} of {d.size} results have the bits of {variant.unit}", flush=True
    )
    return bool(equal == d.size)


def main() -> None:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for number, variant in enumerate(VARIANTS):
            compile_variant(number, Path(folder, "gemm"))
            results.append(has_the_bits(variant, Path(folder, "gemm")))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
