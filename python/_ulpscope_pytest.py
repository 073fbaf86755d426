"""ulpscope's options for pytest.

This stands outside the package, since every run of pytest loads it, and most have no use for the package.
"""

from contextlib import ExitStack

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ulpscope")
    group.addoption("--triton-on-cpu", action="store_true", help="run Triton kernels on ulpscope's interpreter")
    group.addoption("--triton-unit", default="hopper", metavar="UNIT", help="the GPU that it stands for")
    group.addoption("--triton-config", default=0, type=int, metavar="N", help="which configuration an autotuner takes")
    group.addoption("--triton-waive", default=[], action="append", metavar="KIND@FILE:LINE", help="a known fault")


# Libraries ask for the GPU when they are imported, which a conftest.py may do.
@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    options = early_config.known_args_namespace
    if not options.triton_on_cpu:
        return
    import ulpscope

    stack = ExitStack()
    try:
        stack.enter_context(
            ulpscope.triton.on_cpu(options.triton_unit, config=options.triton_config, waive=options.triton_waive)
        )
    except ulpscope.Error as error:
        raise pytest.UsageError(str(error)) from None
    early_config.add_cleanup(stack.close)
