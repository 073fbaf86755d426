"""Puts one kernel, correct or mutated, before `check_kernel` and its two peers."""

import functools
from dataclasses import dataclass
from typing import Any

import torch
import ulpscope
from triton.compiler.errors import CompilationError

from . import oracle
from .kernel import Kernel
from .launch import STEP_LIMIT
from .mutants import BY_NAME, Mutant

JUDGES = ("check_kernel", "allclose 1e-2", "assert_close")


@dataclass
class Outcome:
    # For each of the judges, this says whether it failed the kernel. It is empty for a mutant that is not counted.
    failed: tuple[bool, ...] = ()
    # This is the verdict of check_kernel, or the reason why a mutant is not counted.
    verdict: str = ""
    # The oracle is asked only about mutants that check_kernel does not find.
    difference: float | None = None


def _fails_assert_close(actual: list[Any], expected: list[Any]) -> bool:
    try:
        torch.testing.assert_close(actual, expected)
    except AssertionError:
        return True
    return False


def peers_fail(kernel: Kernel, seed: int) -> tuple[bool, bool]:
    """A GPU would hide most faults from the peers, but they get the benefit of any fault on the example input."""
    torch.manual_seed(seed)
    inputs = kernel.inputs()
    gradient = torch.randn_like(kernel.reference(*inputs))
    expected = kernel.results(kernel.reference, inputs, gradient)
    try:
        actual = kernel.results(kernel.run, inputs, gradient)
    except ulpscope.KernelFault:
        return True, True
    are_close = all(torch.allclose(a, b, rtol=1e-2, atol=1e-2) for a, b in zip(actual, expected, strict=True))
    return not are_close, _fails_assert_close(actual, expected)


def _check(kernel: Kernel, seed: int, precision: str | None) -> ulpscope.Report:
    return ulpscope.check_kernel(
        kernel.run,
        kernel.reference,
        kernel.inputs,
        precision=precision,
        backward=kernel.backward is not None,
        seed=seed,
        shrink=False,
        no_causes=True,
    )


@functools.cache
def _precision(name: str, states_f32: bool) -> str | None:
    """The author of a kernel that rounds nothing but its results may say so."""
    return "f32" if states_f32 and _check(BY_NAME[name], 0, "f32").passed else None


def judge_correct(case: tuple[str, int], states_f32: bool) -> Outcome:
    name, seed = case
    with ulpscope.triton.on_cpu(step_limit=STEP_LIMIT):
        report = _check(BY_NAME[name], seed, _precision(name, states_f32))
        return Outcome((not report.passed, *peers_fail(BY_NAME[name], seed)), report.verdict)


def judge_mutant(case: tuple[Mutant, int], states_f32: bool) -> Outcome:
    mutant, seed = case
    kernel = mutant.load()
    with ulpscope.triton.on_cpu(step_limit=STEP_LIMIT):
        try:
            peers = peers_fail(kernel, seed)
        except (CompilationError, ulpscope.Error) as error:
            # Any error that is not a diagnostic of nvcc is a defect of the benchmark.
            if isinstance(error, ulpscope.Error) and "): error" not in str(error):
                raise
            return Outcome(verdict="did not compile")
        report = _check(kernel, seed, _precision(mutant.kernel, states_f32))
        # A verdict of "undecided" is not a pass, but it has not found the mutant either.
        if report.verdict == "differs":
            return Outcome((True, *peers), report.verdict)
        difference = oracle.largest_difference(BY_NAME[mutant.kernel], kernel)
        if difference == 0:
            return Outcome(verdict="equivalent")
        return Outcome((False, *peers), report.verdict, difference)
