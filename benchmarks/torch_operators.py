"""Checks PyTorch's CPU kernels against their own traces, on the samples that PyTorch tests its operators with."""

import argparse
import random
import re
import statistics
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import torch
import ulpscope
from torch import Tensor
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

PRECISIONS = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
LEFT_OUT = {
    "linear algebra": r"linalg\.|cholesky|lu(_|$)|geqrf|ormqr|svd|pca_|pinverse|triangular_solve"
    r"|matrix_exp|logdet|norm\.nuc",
    "special functions": r"special\.|i0$|igamma|mvlgamma|polygamma|digamma|lgamma|erfinv|signal\.windows\.kaiser",
    "random": r"rand|normal($|\.)|cauchy|exponential|geometric|log_normal|uniform|bernoulli|multinomial"
    r"|nn\.functional\.(\w*dropout|rrelu|fractional_max_pool)",
    "for GPUs alone": r"jiterator|torch\.ops\.aten\._(efficient|flash)_attention",
    "no defined values": r"(new_)?empty|resize_",
}


@dataclass(frozen=True)
class Case:
    id: str
    precision: str
    function: Callable[..., Any]
    inputs: tuple[Tensor, ...]


@dataclass(frozen=True)
class Outcome:
    case: Case
    # A verdict, or "refused".
    verdict: str
    detail: str
    seconds: float


def name_of(op: Any) -> str:
    return f"{op.name}.{op.variant_test_name}" if op.variant_test_name else op.name


def operators() -> list[Any]:
    return [op for op in op_db if not any(re.match(pattern, name_of(op)) for pattern in LEFT_OUT.values())]


def _forward(op: Any, sample: Any) -> tuple[Callable[..., list[Tensor]], tuple[Tensor, ...]]:
    """Returns the operator as a function of the tensors in a sample."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))

    def forward(*tensors: Tensor) -> list[Tensor]:
        given = iter(tensors)
        first, args, kwargs = tree_unflatten([next(given) if isinstance(x, Tensor) else x for x in leaves], structure)
        results = tree_leaves(op(first, *args, **kwargs))
        return [torch.as_tensor(x) for x in results if isinstance(x, Tensor | int | float)]

    return forward, tuple(x.detach().requires_grad_(x.requires_grad) for x in leaves if isinstance(x, Tensor))


def _backward(forward: Callable[..., list[Tensor]], inputs: tuple[Tensor, ...]) -> tuple[Callable[..., Any], Any]:
    """Returns the operator's gradients as a function of a sample's tensors and of random gradients of its results."""
    seeds = [torch.randn_like(y) for y in forward(*(x.clone() for x in inputs)) if y.requires_grad]

    def backward(*tensors: Tensor) -> list[Tensor]:
        operands = tensors[: len(inputs)]
        results = [y for y in forward(*(x.clone() for x in operands)) if y.requires_grad]
        leaves = [x for x in operands if x.requires_grad]
        return [
            x for x in torch.autograd.grad(results, leaves, tensors[len(inputs) :], allow_unused=True) if x is not None
        ]

    return backward, (*inputs, *seeds)


def cases_of(op: Any, count: int, seed: int) -> Iterator[Case]:
    """Up to `count` samples for each precision and direction."""
    for precision, dtype in PRECISIONS.items():
        for direction in "forward", "backward":
            is_backward = direction == "backward"
            dtypes = op.supported_backward_dtypes("cpu") if is_backward else op.supported_dtypes("cpu")
            if dtype not in dtypes or (is_backward and not op.supports_autograd):
                continue
            torch.manual_seed(seed)
            samples = list(enumerate(op.sample_inputs("cpu", dtype, requires_grad=is_backward, set_seed=False)))
            chooser = random.Random(f"{seed}/{name_of(op)}/{precision}/{direction}")
            for index, sample in chooser.sample(samples, min(count, len(samples))):
                if sample.kwargs.get("dropout_p"):
                    continue
                function, inputs = _forward(op, sample)
                try:
                    function, inputs = _backward(function, inputs) if is_backward else (function, inputs)
                except RuntimeError:
                    continue
                yield Case(f"{name_of(op)}/{precision}/{direction}/{index}", precision, function, inputs)


def outcome_of(case: Case) -> Outcome | None:
    """Judges a case. Returns None if PyTorch itself cannot run the case, or if it has no result."""
    try:
        port = case.function(*(x.clone() for x in case.inputs))
    except (RuntimeError, ValueError):
        return None
    if not any(x.numel() for x in port):
        return None
    start = time.process_time()
    try:
        report = ulpscope.check(case.function, tuple(port), case.inputs, precision=case.precision, threads=1)
    except (ulpscope.Error, TypeError) as error:
        return Outcome(case, "refused", str(error).partition(". ")[0], 0)
    seconds = time.process_time() - start
    failed = [] if report.passed else [stage for stage in report.stages if stage.verdict == report.verdict][:1]
    details = [f"error {stage.relative_rms:.2g}, causes {[cause.kind for cause in stage.causes]}" for stage in failed]
    return Outcome(case, report.verdict, "".join(details), seconds)


def outcomes_of(ops: Sequence[Any], count: int, seed: int, only: str = "*") -> Iterator[Outcome]:
    with warnings.catch_warnings(action="ignore"):
        for op in ops:
            cases = cases_of(op, count, seed) if fnmatchcase(name_of(op), only.partition("/")[0]) else []
            yield from filter(None, (outcome_of(case) for case in cases if fnmatchcase(case.id, only + "*")))


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/benchmark torch_operators", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="picks the samples and their values")
    parser.add_argument("--samples", type=int, default=2, help="for each operator, precision and direction")
    parser.add_argument("--only", default="*", metavar="GLOB", help="only cases whose id starts so")
    options = parser.parse_args()
    torch.set_num_threads(1)
    counts: Counter[tuple[str, str]] = Counter()
    times = []
    for outcome in outcomes_of(operators(), options.samples, options.seed, options.only):
        _, precision, direction, _ = outcome.case.id.split("/")
        counts[f"{precision} {direction}", "pass" if not outcome.detail else outcome.verdict] += 1
        times += [outcome.seconds] if outcome.verdict != "refused" else []
        if outcome.verdict in ("refused", "differs"):
            print(f"- {outcome.case.id}: {outcome.verdict}: {outcome.detail}", flush=True)
    columns = "pass", "undecided", "differs", "refused"
    print(f"\n{len(operators())} of {len(op_db)} operators\n\n| cases | {' | '.join(columns)} |\n|---|--:|--:|--:|--:|")
    for row in dict.fromkeys(row for row, _ in sorted(counts)):
        print(f"| {row} | {' | '.join(str(counts[row, column]) for column in columns)} |")
    print(f"\naccepted {len(times) / counts.total():.1%}; median CPU time {1e3 * statistics.median(times):.1f} ms")
    return int(counts["f32 forward", "differs"] + counts["f32 backward", "differs"] > 0)


if __name__ == "__main__":
    sys.exit(main())
