"""Compiles the CUDA kernels whose PTX is kept with the tests, so that those pass without nvcc.

Each PTX file opens with a digest of its source and flags. --check compares only that, and needs no nvcc.
"""

import argparse
import hashlib
import re
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
KEPT = REPOSITORY / "tests" / "cuda" / "ptx"
# The oldest architecture that each source can be built for. PTX made from NVIDIA's CUB is never kept.
KERNELS = {
    "examples/cuda/w2a8.cu": "-arch=sm_75",
    "examples/cuda/naf.cu": "-arch=sm_80",
    "examples/cuda/swin.cu": "-arch=sm_89",
    "tests/cuda/kernels/mma_rows.cu": "-arch=sm_89",
}


def kept_file(source: str) -> Path:
    return KEPT / f"{Path(source).stem}.ptx"


def heading(source: str) -> str:
    digest = hashlib.sha256((REPOSITORY / source).read_text().encode()).hexdigest()[:16]
    return f"// Made by scripts/compile_test_kernels.py: nvcc -ptx {KERNELS[source]} {source} (SHA-256 {digest})\n"


def stale_sources() -> list[str]:
    def is_fresh(source: str) -> bool:
        return kept_file(source).exists() and kept_file(source).read_text().startswith(heading(source))

    return [source for source in KERNELS if not is_fresh(source)]


def compile_kernel(source: str) -> None:
    command = ["nvcc", "-ptx", "-o", "-", *KERNELS[source].split(), source]
    ptx = subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True, check=True).stdout
    lines = [line.rstrip() for line in ptx.splitlines() if not re.fullmatch(r"\s*(//( \w+ inline asm)?)?", line)]
    kept_file(source).write_text(heading(source) + "\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a file is stale, and write nothing")
    parser.add_argument("--all", action="store_true", help="compile those that are not stale too")
    arguments = parser.parse_args()
    if arguments.check:
        stale = stale_sources()
        sys.exit(f"The PTX of {', '.join(stale)} is stale. Run {sys.argv[0]}." if stale else 0)
    for source in KERNELS if arguments.all else stale_sources():
        compile_kernel(source)
        print(f"wrote {kept_file(source).relative_to(REPOSITORY)}")


if __name__ == "__main__":
    main()
