"""Liger and flash-linear-attention, unmodified, on the interpreter: forward and backward against PyTorch."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton_operators
import ulpscope
from harness import kernel_libraries

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def _outputs(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def with_gradients(function: Callable[..., Any], wanted: Sequence[bool]) -> Callable[..., dict[str, Any]]:
    """Its arguments are the function's, and then a gradient for each output. Some kernels overwrite those."""

    def run(*arguments: Any) -> dict[str, Any]:
        inputs = [x.detach().requires_grad_(wants) for x, wants in zip(arguments, wanted, strict=False)]
        outputs = _outputs(function(*(x.clone() for x in inputs)))
        results = {f"output {index}": output.detach().clone() for index, output in enumerate(outputs)}
        leaves = {f"gradient {index}": x for index, x in enumerate(inputs) if x.requires_grad}
        seeds = [seed.to(output.dtype).clone() for seed, output in zip(arguments[len(wanted) :], outputs, strict=True)]
        return results | dict(zip(leaves, torch.autograd.grad(outputs, [*leaves.values()], seeds), strict=True))

    return run


def judge(operator: triton_operators.Operator, precision: str) -> ulpscope.Report:
    torch.manual_seed(0)
    inputs = operator.inputs(TYPES[precision])
    wanted = [x.requires_grad for x in inputs]
    seeds = [torch.randn_like(output) for output in _outputs(operator.reference(*inputs))]
    arguments = (*(x.detach() for x in inputs), *seeds)
    port = with_gradients(operator.kernel, wanted)(*arguments)
    return ulpscope.check(with_gradients(operator.reference, wanted), port, arguments, precision=precision)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unit", help="by default ampere and then hopper")
    parser.add_argument("--only", nargs="+", default=[], metavar="OPERATOR", help="also prints their reports")
    options = parser.parse_args()
    if options.unit is None:
        # The libraries remember the GPU that they were imported with.
        for unit in ("ampere", "hopper"):
            subprocess.run([sys.executable, __file__, "--unit", unit, *sys.argv[1:]], check=True)
        return
    sys.path.append(str(kernel_libraries()))
    with ulpscope.triton.on_cpu(options.unit):
        cases = [(operator, precision) for operator in triton_operators.liger() for precision in TYPES]
        cases += [(operator, "bf16") for operator in triton_operators.flash_linear_attention()]
        for operator, precision in cases:
            if operator.name not in (options.only or [operator.name]):
                continue
            start = time.perf_counter()
            try:
                report = judge(operator, precision)
                outcome = str(report) if options.only else f"{report.verdict} {report.first_difference or ''}"
            except Exception as error:
                outcome = f"{type(error).__name__}: {error}"
            seconds = time.perf_counter() - start
            print(f"{options.unit:<7} {operator.name:<27} {precision:<5} {seconds:5.1f} s  {outcome}", flush=True)


if __name__ == "__main__":
    main()
