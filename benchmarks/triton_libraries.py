"""Liger and flash-linear-attention, unmodified, on the interpreter: forward and backward against PyTorch."""

import argparse
import functools
import subprocess
import sys
import time

import torch
import triton_operators
import ulpscope
from harness import kernel_libraries

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def judge(operator: triton_operators.Operator, precision: str, budget: int) -> ulpscope.Report:
    inputs = functools.partial(operator.inputs, TYPES[precision])
    # Both libraries save memory by writing over their inputs and the gradients that they get.
    return ulpscope.check_kernel(
        operator.kernel, operator.reference, inputs, backward=True, overwrites=True, budget=budget
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unit", help="by default ampere and then hopper")
    parser.add_argument(
        "--only", nargs="+", default=[], metavar="OPERATOR", help="prints their reports even if they pass"
    )
    parser.add_argument("--budget", type=int, default=1, help="how many cases check_kernel judges (default: 1)")
    options = parser.parse_args()
    if options.unit is None:
        # The libraries remember the GPU that they were imported with.
        for unit in ("ampere", "hopper"):
            subprocess.run([sys.executable, __file__, "--unit", unit, *sys.argv[1:]], check=True)
        return
    sys.path.append(str(kernel_libraries()))
    with ulpscope.triton.on_cpu(options.unit):
        cases = [(operator, precision) for operator in triton_operators.liger() for precision in TYPES]
        if options.budget == 1:
            # The gates and keys of flash-linear-attention must stay in ranges that other values would leave.
            cases += [(operator, "bf16") for operator in triton_operators.flash_linear_attention()]
        for operator, precision in cases:
            if operator.name not in (options.only or [operator.name]):
                continue
            start = time.perf_counter()
            try:
                report = judge(operator, precision, options.budget)
                outcome = report.verdict if report.passed and not options.only else f"\n{report}"
            except Exception as error:
                outcome = f"{type(error).__name__}: {error}"
            seconds = time.perf_counter() - start
            print(f"{options.unit:<7} {operator.name:<27} {precision:<5} {seconds:5.1f} s  {outcome}", flush=True)


if __name__ == "__main__":
    main()
