"""ulpscope's options for pytest, and its summary of the kernels that passed.

This module is outside the package, since every run of pytest loads it, and most runs have no use for the package.
"""

import sys
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

_PROPERTY = "ulpscope_kernel"
_WEAKEST_SHOWN = 5


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ulpscope")
    group.addoption("--triton-on-cpu", action="store_true", help="run Triton kernels on ulpscope's interpreter")
    group.addoption("--triton-unit", default="hopper", metavar="UNIT", help="the GPU that it stands for")
    group.addoption("--triton-config", default=0, type=int, metavar="N", help="which configuration an autotuner takes")
    group.addoption("--triton-waive", default=[], action="append", metavar="KIND@FILE:LINE", help="a known fault")


# This hook runs first, because kernel libraries query the GPU on import, and a conftest.py may import them.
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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Stores the kernel checks that passed in the test's properties, which xdist carries back from its workers."""
    try:
        return (yield)
    finally:
        passes = getattr(sys.modules.get("ulpscope._kernel"), "recent_passes", [])
        item.user_properties += [(_PROPERTY, list(one)) for one in passes]
        passes.clear()


def pytest_terminal_summary(terminalreporter: Any) -> None:
    passes = [
        (value[2], value[1], f"{report.nodeid} ({value[0]})")
        for report in terminalreporter.stats.get("passed", [])
        for name, value in report.user_properties
        if name == _PROPERTY
    ]
    if not passes:
        return
    terminalreporter.section("ulpscope: the largest errors that could have passed")
    for bound, cases, name in sorted(passes, reverse=True)[:_WEAKEST_SHOWN]:
        terminalreporter.line(f"{100 * bound:8.2g}% of the signal in {cases} cases  {name}")
    terminalreporter.line(f"{len(passes)} kernel checks passed, with {sum(one[1] for one in passes)} cases in all")
