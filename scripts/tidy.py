"""Runs clang-tidy on every translation unit, and remembers the clean ones so that only changed code is checked again.

Usage: tidy.py BUILD_FOLDER CACHE_FOLDER
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = re.compile(rb'^#\s*include ["<]([^">]+)[">]', re.MULTILINE)


@functools.cache
def direct_includes(file: Path) -> list[Path]:
    folders = (file.parent, ROOT / "src", ROOT / "tests", ROOT / "include")
    names = (name.decode() for name in INCLUDE.findall(file.read_bytes()))
    return [folder / name for name in names for folder in folders if (folder / name).is_file()]


def fingerprint(source: Path, settings: bytes) -> str:
    """Returns a digest of the file and of the project's headers that it includes. It is the same in every checkout."""
    reached = {source}
    pending = [source]
    while pending:
        new = set(direct_includes(pending.pop())) - reached
        reached |= new
        pending += new
    digest = hashlib.sha256(settings)
    for file in sorted(reached):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def main() -> int:
    build, cache = map(Path, sys.argv[1:])
    cache.mkdir(parents=True, exist_ok=True)
    tool = subprocess.check_output(["clang-tidy", "--version"]) + (ROOT / ".clang-tidy").read_bytes()

    def is_clean(unit: dict[str, str]) -> bool:
        flags = unit["command"].replace(str(ROOT), "").replace(" -Werror", "")
        stamp = cache / fingerprint(Path(unit["file"]), tool + flags.encode())
        if stamp.exists():
            return True
        # One SIMD target is enough, since the others compile the same source. Compiler warnings are left to the g++
        # build.
        extra = ["--extra-arg=-DHWY_COMPILE_ONLY_STATIC", "--extra-arg=-w"]
        command = ["clang-tidy", "--quiet", "-p", str(build), *extra, unit["file"]]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode == 0:
            stamp.touch()
        else:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    units = json.loads((build / "compile_commands.json").read_text())
    units = [unit for unit in units if "nanobind-static.dir" not in unit["command"]]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(is_clean, units))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
