"""Runs Triton kernels on CPU tensors, through Triton's own compiler and the PTX interpreter."""

import importlib.util

from .._errors import Error

for _package in ("torch", "triton"):
    if importlib.util.find_spec(_package) is None:
        raise Error(
            f"ulpscope.triton needs the package {_package}. Install ulpscope with its extra, as ulpscope[triton]."
        )

from ._context import on_cpu  # noqa: E402

__all__ = ["on_cpu"]
