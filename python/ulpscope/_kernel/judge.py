"""Runs the kernel on one case, and decides whether it passes."""

import contextlib
import copy
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor

from .. import _core
from .._arrays import array_of
from .._empty import filled_constructors
from .._errors import Error, KernelFault, reason_of
from ..torch import _reference
from . import values
from .case import Case
from .contract import Caller, new_memory_poisoned
from .layouts import have_same_bits, storage_of
from .sample import KernelUnderTest, Sample, TensorsByName, drawn

_PRECISIONS = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32", torch.float64: "f64"}
# The peer is a known-correct run: PyTorch's own, or an emulation of the precision. Where the peer fails the check too,
# a kernel's error may be this many times the peer's.
_PEER_MARGIN = 4
# Unusual values may magnify a rounding that any kernel is free to add, as in exp(x - logsumexp(x)) for large x. So on
# such values the peer runs once for each of these masks, which flip the last bits of its inputs.
_NUDGES = (1, 2, 3)
# An error that is this many times its limit cannot come from unlucky rounding.
_PLAIN_EXCESS = 4

# A case is "refused" if it could not be run or judged. It is "unfit" if the precision cannot handle its inputs: the
# reference's results leave the format's range, or a failure is not clearly the kernel's fault.
State = Literal["passes", "undecided", "fails", "refused", "unfit"]


@dataclass
class CaseOutcome:
    case: Case
    state: State
    # Why the case was refused.
    reason: str = ""
    fault: KernelFault | None = None
    report: _core.Report | None = None
    sample: Sample | None = None
    results: TensorsByName = field(default_factory=dict)

    @cached_property
    def stages(self) -> list[dict[str, Any]]:
        return _stages(self.report) if self.report else []

    @property
    def failing_stages(self) -> list[dict[str, Any]]:
        return [stage for stage in self.stages if stage["verdict"] == "differs"]

    @property
    def fails_plainly(self) -> bool:
        return self.fault is not None or any(map(_is_far_over_limit, self.failing_stages))


def _stages(report: _core.Report) -> list[dict[str, Any]]:
    return list(json.loads(report.json())["stages"])


def _is_far_over_limit(stage: dict[str, Any]) -> bool:
    noise = stage["noise"]
    if noise is None or stage["non_finite_mismatches"]:
        return True
    return any(not float(noise[z]) <= _PLAIN_EXCESS * float(noise[f"{z}_limit"]) for z in ("rms_z", "max_z"))


def _are_equal(a: TensorsByName, b: TensorsByName) -> bool:
    return all(have_same_bits(a[name], b[name]) for name in a)


def _is_worse(stage: dict[str, Any], peer: dict[str, Any]) -> bool:
    """Returns whether a stage that differs is the kernel's fault, and not that of inputs beyond the precision."""
    if peer["verdict"] not in ("undecided", "differs"):
        return True
    if peer["non_finite_mismatches"]:
        return False
    if stage["non_finite_mismatches"]:
        # A non-finite result counts as a relative error of 1.
        return bool(peer["verdict"] == "undecided" or _PEER_MARGIN * float(peer["relative_rms"]) < 1)
    return float(stage["rms_error"]) > _PEER_MARGIN * float(peer["rms_error"])


def _is_in_range(result: Tensor, example: Tensor | None) -> bool:
    """Near either end of a format's range, a correct kernel may overflow or flush where PyTorch does not."""
    if not values.is_float(result) or result.numel() == 0:
        return True
    if example is not None and not example.isfinite().all():
        result = result.nan_to_num(torch.nan, 0, 0)
    limits, largest = torch.finfo(result.dtype), float(result.abs().max())
    return largest == 0 or limits.tiny <= largest <= limits.max / 2


class Judge:
    def __init__(
        self,
        subject: KernelUnderTest,
        example: Case,
        precision: object,
        supports: Callable[..., object] | None,
        overwrites: bool,
        threads: int | None,
    ) -> None:
        self._subject, self._supports, self._overwrites, self._threads = subject, supports, overwrites, threads
        self._example = example
        with new_memory_poisoned():
            sample = drawn(subject, example)
        self._example_results = sample.expected
        if not sample.expected:
            raise Error("the reference returns no tensor, and changes none.")
        types = {tensor.dtype for tensor in (*sample.tensors.values(), *sample.expected.values())}
        self._own_precision = next((name for dtype, name in _PRECISIONS.items() if dtype in types), "f32")
        self.precision = precision or self._own_precision

    def __call__(self, case: Case, causes: bool = False) -> CaseOutcome:
        """Judges a case. An exception counts as a refusal, except on the user's own example, where it is raised."""
        try:
            with new_memory_poisoned():
                outcome = self._run(case)
            return outcome if outcome.state in ("fails", "refused", "unfit") else self._judged(outcome, causes)
        except Exception as error:
            if case == self._example:
                raise
            return CaseOutcome(case, "refused", f"not judged ({reason_of(error)})")

    def _run(self, case: Case) -> CaseOutcome:
        is_example = case == self._example
        try:
            sample = drawn(self._subject, case)
            earlier = self._another(sample) if case.after == "another" else sample
        except Exception as error:
            if is_example:
                raise
            return CaseOutcome(case, "refused", f"refused by `inputs` or the reference ({reason_of(error)})")
        arguments, keywords = sample.arguments(sample.tensors)
        if self._supports and not self._supports(*arguments, **keywords):
            if is_example:
                raise Error("`supports` is false for the default inputs.")
            return CaseOutcome(case, "refused", "not supported")
        is_exempt = is_example or case.values in values.NON_FINITE
        if not is_exempt and not all(_is_in_range(y, self._example_results.get(n)) for n, y in sample.expected.items()):
            return CaseOutcome(case, "unfit")
        try:
            return CaseOutcome(case, "undecided", sample=sample, results=self._results(case, sample, earlier))
        except KernelFault as fault:
            return CaseOutcome(case, "fails", fault=fault)
        except Exception as error:
            if is_example:
                raise
            return CaseOutcome(case, "refused", f"refused by the kernel ({reason_of(error)})")

    def _results(self, case: Case, sample: Sample, earlier: Sample) -> TensorsByName:
        call = Caller(sample, self._overwrites)
        if not case.after:
            return call(sample)
        first, second = call(earlier), call(sample)
        for name, result in second.items():
            is_stale = have_same_bits(first[name], result) and not have_same_bits(
                earlier.expected[name], sample.expected[name]
            )
            if is_stale and not self._is_right(sample, second, name):
                raise KernelFault(f'"{name}" is that of the call before, on other values.', "result_remembered")
        return second

    def _another(self, sample: Sample) -> Sample:
        """Returns the sample with smaller values, which stay in the domain of any usual function."""
        free = self._subject.inputs.free
        other = replace(sample, tensors=sample.copies())
        for name in free:
            storage_of(other.tensors[name]).mul_(0.75)
        other.expected = other.results(other.call_reference, other.copies(), [])
        return other

    def check(
        self, function: Callable[..., Any], results: TensorsByName, tensors: TensorsByName, causes: bool
    ) -> _core.Report:
        options = {"precision": self.precision, "no_causes": not causes, "threads": self._threads}
        return _reference.check(function, results, tensors, False, **options)

    def _stages_of(self, sample: Sample, results: TensorsByName) -> dict[str, dict[str, Any]]:
        report = self.check(sample.definition(), results, sample.tensors, causes=False)
        return {stage["name"]: stage for stage in _stages(report)}

    def _is_right(self, sample: Sample, results: TensorsByName, name: str) -> bool:
        return bool(self._stages_of(sample, results)[name]["verdict"] != "differs")

    def _judged(self, outcome: CaseOutcome, causes: bool) -> CaseOutcome:
        sample = outcome.sample
        assert sample is not None
        report = self.check(sample.definition(), outcome.results, sample.tensors, causes)
        if report.verdict != "differs":
            return replace(outcome, report=report, state="undecided" if report.verdict == "undecided" else "passes")
        outcome = replace(outcome, report=report, state="fails")
        if outcome.case == self._example:
            return outcome
        # Unusual values strain the noise model as much as the kernel, so only a gross error on them counts.
        is_plain = values.KINDS[outcome.case.values].is_plain
        suspects = [stage for stage in outcome.failing_stages if is_plain or _is_far_over_limit(stage)]
        # If the peer cannot be computed, the failure stands.
        with contextlib.suppress(Error):
            for nudge in [0] if is_plain else _NUDGES:
                peers = self._stages_of(sample, self._peer_results(sample, nudge)) if suspects else {}
                suspects = [stage for stage in suspects if _is_worse(stage, peers[stage["name"]])]
        return outcome if suspects else CaseOutcome(outcome.case, "unfit")

    def _peer_results(self, sample: Sample, nudge: int) -> TensorsByName:
        """Returns the results of a known-correct run, on inputs whose last bits are XORed with `nudge`.

        The run is PyTorch's if the inputs are nudged and the precision is their own. Otherwise it is an emulation.
        """
        tensors = sample.copies()
        for name in self._subject.inputs.free:
            values.nudge(tensors[name], nudge)
        if nudge and self.precision == self._own_precision:
            return sample.results(sample.call_reference, tensors, [])
        trace = _reference.run(sample.definition(), tensors, precision=self.precision, threads=self._threads)
        results = {name: torch.from_numpy(array_of(tensor)) for name, tensor in trace.items()}
        return {name: results[name].to(y.dtype) for name, y in sample.expected.items()}

    def passes_in_f32(self) -> bool:
        """Returns whether a kernel with 16-bit tensors rounds only its results, on the example."""
        if self.precision not in ("f16", "bf16"):
            return False
        finer = copy.copy(self)
        finer.precision = "f32"
        return finer(self._example).state == "passes"

    def explained(self, outcome: CaseOutcome) -> CaseOutcome:
        """Reports wrong values as a fault if they are not repeatable, or if they depend on uninitialised memory."""
        if (sample := outcome.sample) is None:
            return outcome
        names = [stage["name"] for stage in outcome.failing_stages]

        def failing_results() -> TensorsByName:
            results = Caller(sample, overwrites=True)(sample)
            return {name: results[name] for name in names}

        with new_memory_poisoned():
            again = failing_results()
            if not _are_equal(again, outcome.results):
                results = {**outcome.results, **again}
                if not all(self._is_right(sample, results, name) for name in names):
                    return outcome
                fault = KernelFault(f'"{names[0]}" is wrong in one call and right in the next.', "not_repeatable")
                return CaseOutcome(outcome.case, "fails", fault=fault)
            with filled_constructors(lambda tensor: tensor.untyped_storage().fill_(0)):
                if _are_equal(failing_results(), again):
                    return outcome
        detail = f'"{names[0]}" changes with what a new tensor holds before anything writes to it.'
        return CaseOutcome(outcome.case, "fails", fault=KernelFault(detail, "unwritten_memory"))
