"""What the benchmark scripts share: the built code, and timing that is fair to both sides."""

import ctypes
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

BUILD = Path(__file__).resolve().parents[1] / "build"
COMMAND = BUILD / "ulpscope"


def kernel_libraries() -> Path:
    """Returns the folder with Liger, flash-linear-attention and CUTLASS, which are installed on first use."""
    return Path(subprocess.check_output([BUILD.parent / "scripts" / "kernel-libraries"], text=True).strip())


def entry_point(name: str, *argument_types: Any) -> Any:
    """Returns a C function of benchmarks/*.cpp."""
    function = ctypes.CDLL(str(BUILD / "libulpscope_benchmarks.so"))[name]
    function.argtypes = argument_types
    function.restype = None
    return function


def best_seconds(
    *contestants: Callable[[], object],
    rounds: int = 7,
    pause: float = 0.0,
    clock: Callable[[], float] = time.perf_counter,
) -> list[float]:
    """Returns each contestant's best time. They take turns, so that a busy moment cannot favour one of them.

    `pause` lets the worker threads of one contestant stop spinning before the next starts. For work on the calling
    thread alone, `clock=time.thread_time` leaves out the time that other processes take.
    """
    best = [float("inf")] * len(contestants)
    for _ in range(rounds):
        for index, contestant in enumerate(contestants):
            time.sleep(pause)
            start = clock()
            contestant()
            best[index] = min(best[index], clock() - start)
    return best


def children_seconds() -> float:
    """A clock for `best_seconds`: the processor time of the commands that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


class Usage(NamedTuple):
    status: int
    seconds: float
    peak_bytes: int


_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure_command(*command: str | Path) -> Usage:
    """Measures a command, which is started from a small process since Linux counts the parent into a child's peak."""
    status, seconds, kibibytes = subprocess.check_output([sys.executable, "-c", _LAUNCHER, *command]).split()
    return Usage(int(status), float(seconds), int(kibibytes) * 1024)
