"""Tells whether a port of a neural network differs from its reference by rounding or by a bug, and where.

    report = ulpscope.check(model, "port.ulpdump", inputs=x, precision="f16")
    print(report)

Tensors may be NumPy arrays, PyTorch tensors, dicts of them, or paths. Long calls release the GIL, and stop on Ctrl-C.
`ulpscope.torch` records and exports PyTorch models, and `ulpscope.triton` runs Triton kernels on the CPU. Each is
imported when it is first used.
"""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from . import _core
from ._close import assert_close
from ._commands import assert_matches, check, check_cases, diff, load, run, save
from ._errors import Error, KernelFault, Note
from ._kernel import assert_kernel, check_kernel
from ._numerics import decode, encode, fma, mma, ordered_matmul, ordered_sum, pack, round_to, unpack
from ._plan import Plan, plan
from ._report import Cause, Report, Stage

__version__: str = _core.version

__all__ = [
    "Cause",
    "Error",
    "KernelFault",
    "Note",
    "Plan",
    "Report",
    "Stage",
    "assert_close",
    "assert_kernel",
    "assert_matches",
    "check",
    "check_cases",
    "check_kernel",
    "decode",
    "diff",
    "encode",
    "fma",
    "get_include",
    "load",
    "mma",
    "ordered_matmul",
    "ordered_sum",
    "pack",
    "plan",
    "round_to",
    "run",
    "save",
    "unpack",
]


def get_include() -> str:
    """Returns the folder to pass to a compiler's -I, for `#include <ulpscope/dump.h>`."""
    return str(Path(_core.__file__).with_name("include"))


if TYPE_CHECKING:
    from . import torch as torch
    from . import triton as triton
else:

    def __getattr__(name):
        if name in ("torch", "triton"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    # "torch" and "triton" are left out, or tools that visit every name would import PyTorch, which may be absent.
    return [*__all__, "__version__"]
