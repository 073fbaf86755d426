"""Scores `ulpscope check model.onnx model.mlpackage` on what coremltools makes of correct and faulty models."""

import argparse
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import onnx
import torch
import transformers
from harness import COMMAND
from torch import Tensor, nn

from .exports import EXPORTERS, OUTPUT, exported, module_results
from .faults import FAULTS
from .faults.fault import Fault, first_change, trace_with
from .judges import Report, run_check
from .packages import convert
from .runtime import Tensors
from .subjects import SUBJECTS
from .tracing import trace

# coremltools has no bicubic resize, which rules out the U-Net and DINOv2.
CONVERTED = ("decoder", "minilm", "resnet")
# A kernel can have these, but no program of Core ML's operations.
KERNEL_FAULTS = [
    "truncating_store",
    "f16_accumulation",
    "product_in_bf16",
    "angles_in_bf16",
    "softmax_overflow",
    "log_of_underflowed_softmax",
    "overwritten_before_dump",
    "guard_on_wrong_axis",
    "last_row_stale",
    "barrier_skipped",
]


@dataclass(frozen=True)
class Conversion:
    subject: str
    kernels: str = "fused"
    precision: str = "f16"
    fault: Fault | None = None

    @property
    def name(self) -> str:
        return f"{self.subject}/{self.kernels}/{self.precision}/{self.fault.name if self.fault else 'correct'}"


def plan() -> list[Conversion]:
    correct = [Conversion(*choice) for choice in product(CONVERTED, ("fused", "eager"), ("f16", "f32"))]
    # coremltools divides the input of rms_norm by its largest value but leaves the epsilon, and in f32 that shows.
    correct.remove(Conversion("decoder", "fused", "f32"))
    faults = [fault for fault in FAULTS if "f16" in fault.precisions and fault.name not in KERNEL_FAULTS]
    faulty = [Conversion(name, fault=fault) for name in CONVERTED for fault in faults if name in fault.subjects]
    return correct + faulty


@cache
def _model(subject: str, kernels: str) -> nn.Module:
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return SUBJECTS[subject].load(kernels == "fused").eval().requires_grad_(False)


def _plant(fault: Fault, model: nn.Module, inputs: Tensors, random: Random) -> tuple[int, list[str]]:
    """A random call at which the fault changes anything, and the first module that it reaches, with its neighbours."""
    fitting: list[bool] = []
    correct = trace(model, inputs, lambda call: fitting.append(fault.fits(call)))
    modules = [name for name in correct.stages if name not in correct.repeats]
    for site in random.sample(range(sum(fitting)), sum(fitting)):
        if changed := first_change(correct.stages, trace_with(fault, {site}, model, inputs).stages):
            place = modules.index(changed)
            return site, ["", *modules, OUTPUT][place : place + 3]
    raise LookupError(f"{fault.name} changes nothing")


def make(conversion: Conversion, seed: int, folder: Path) -> list[str]:
    """Writes the package and its inputs. Returns the modules before and after a fault."""
    model, fault = _model(conversion.subject, conversion.kernels), conversion.fault
    inputs = SUBJECTS[conversion.subject].make_inputs(Random(f"{seed} {conversion.subject}"))
    site, around = _plant(fault, model, inputs, Random(f"{seed} {conversion.name}")) if fault else (0, [])

    def run(given: Tensors) -> Tensor:
        return trace_with(fault, {site}, model, given).stages[OUTPUT] if fault else model(*given.values())

    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "inputs.npz", allow_pickle=False, **{name: x.numpy() for name, x in inputs.items()})
    convert(model, run, inputs, conversion.precision, folder / "model.mlpackage")
    return around


def _lies_between(reference: Path, stage: str, first: str, last: str) -> bool:
    """Whether a stage is computed after the result of one module, and no later than that of another."""
    graph = onnx.load(reference).graph
    order = {value: place for place, node in enumerate(graph.node) for value in node.output}
    results = module_results(graph, [first, last, stage])
    start, end = order.get(results.get(first, ""), -1), order.get(results.get(last, ""), len(order))
    return start < order.get(stage, order.get(results.get(stage, ""), -1)) <= end


def grade(conversion: Conversion, reference: Path, around: list[str], report: Report) -> str:
    verdict, first = report.answer.verdict, report.answer.first_difference
    if verdict in ("error", "undecided"):
        return verdict
    if conversion.fault is None:
        return "rounding" if verdict == "pass" else "false alarm"
    if first is None:
        return "fault passed"
    if not _lies_between(reference, report.stages[first]["name"], around[0], around[-1]):
        return "located elsewhere"
    return "located, with its cause" if report.causes(first)[:1] == [conversion.fault.cause] else "located"


def score(
    conversion: Conversion, seed: int, ulpscope: Path, folder: Path, exporters: tuple[str, ...] = EXPORTERS
) -> Iterator[tuple[str, Report]]:
    """The grade and the report against the graph of each exporter."""
    around = make(conversion, seed, folder)
    for exporter in exporters:
        reference = exported(SUBJECTS[conversion.subject], exporter)
        command = [ulpscope, "check", reference, folder / "model.mlpackage", "--inputs", folder / "inputs.npz"]
        (folder / f"check-{exporter}.sh").write_text(f'{shlex.join(map(str, command))} "$@"\n')
        report = run_check(list(map(str, command)))
        yield grade(conversion, reference, around, report), report


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark scoreboard.conversions", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="picks the inputs and where faults are planted")
    parser.add_argument("--only", metavar="GLOB", default="*", help="only conversions with such an id")
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep each package, and the commands that check it")
    arguments = parser.parse_args()

    grades: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for conversion in (one for one in plan() if fnmatchcase(one.name, arguments.only)):
            folder = arguments.keep.resolve() / conversion.name if arguments.keep else Path(scratch)
            results = list(score(conversion, arguments.seed, COMMAND, folder))
            print(f"{conversion.name}: {'; '.join(report.error or one for one, report in results)}", flush=True)
            grades.update(one for one, _ in results)
    print("", *(f"{number:4} {one}" for one, number in grades.most_common()), sep="\n")
    return 1 if grades.keys() & {"error", "false alarm", "fault passed"} else 0


if __name__ == "__main__":
    sys.exit(main())
