"""Tries cases until one fails or the budget is spent, and reports."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from .. import _core
from . import coverage, pool, values
from .case import GIVEN, Case
from .contract import DEVICE_FAULT
from .judge import CaseOutcome, Judge
from .sample import KernelUnderTest
from .shrink import shrunk, traits

# Each check has a small chance of a false alarm, and there are many checks. So an error that is not far over its limit
# counts only if the case fails again with one of this many other seeds.
_REDRAWS = 4
# Only this many of the first cases are searched for faults below the noise, since such faults are not particular to a
# size or a layout.
_CASES_WITH_CAUSES = 8
# Refused cases do not count toward the budget, so the number of cases drawn is limited to this multiple of it.
_MOST_DRAWS = 4


@dataclass
class Failure:
    outcome: CaseOutcome
    smallest: Case | None = None
    condition: str = ""


@dataclass
class Search:
    subject: KernelUnderTest
    judge: Judge
    example: Case
    names_causes: bool
    outcomes: list[CaseOutcome] = field(default_factory=list)
    refusals: list[tuple[str, object, str]] = field(default_factory=list)

    @property
    def judged(self) -> int:
        return sum(outcome.report is not None or outcome.fault is not None for outcome in self.outcomes)

    def _plainer(self, case: Case) -> Iterator[tuple[str, object, Case]]:
        """Resets the case's fields to the example's one by one, starting with the field refused most often.

        It yields each field's name, its old value, and the case so far.
        """
        blame = Counter(name for name, _, _ in self.refusals)
        for name in sorted(["layout", *case.sizes, "values"], key=lambda name: -blame[name]):
            if name in case.sizes:
                value, plainer = case.sizes[name], case.with_size(name, self.example.sizes[name])
            else:
                value, plainer = getattr(case, name), replace(case, **{name: GIVEN})  # type: ignore[arg-type]
            if plainer != case:
                case = plainer
                yield name, value, case

    def _accepted(self, case: Case, causes: bool) -> CaseOutcome:
        """Judges the case, or if it is refused, the first plainer case that the kernel and the reference accept."""
        outcome = self.judge(case, causes)
        for name, value, plainer in self._plainer(case) if outcome.state == "refused" else ():
            reason, outcome = outcome.reason, self.judge(plainer, causes)
            if outcome.state != "refused":
                self.refusals.append((name, value, reason))
                break
        if outcome.state == "refused":
            self.refusals.append(("seed", case.seed, outcome.reason))
        if outcome.state == "unfit" and outcome.case.values != GIVEN and values.KINDS[outcome.case.values].is_plain:
            self.outcomes.append(outcome)
            return self._accepted(replace(outcome.case, values=GIVEN), causes)
        return outcome

    def _confirmed(self, outcome: CaseOutcome, causes: bool) -> CaseOutcome:
        case = outcome.case
        if outcome.state != "fails" or case == self.example or outcome.fails_plainly:
            return outcome
        passed = []
        for step in range(1, _REDRAWS + 1):
            other = self.judge(replace(case, seed=case.seed + step), causes)
            if other.state == "fails":
                return outcome
            passed += [other] if other.state == "passes" else []
        # A draw that could not be judged says nothing in the kernel's favour.
        if not passed:
            return outcome
        self.refusals.append(("seed", case.seed, f"just over the limit, and within it in {len(passed)} other draws"))
        return passed[-1]

    def run(self, cases: Iterator[Case], budget: int) -> CaseOutcome | None:
        """Judges cases until the budget is spent, and returns the first failure, or None."""
        for case in itertools.islice(cases, _MOST_DRAWS * budget):
            causes = self.names_causes and self.judged < _CASES_WITH_CAUSES and values.KINDS[case.values].is_plain
            outcome = self._confirmed(self._accepted(case, causes), causes)
            self.outcomes.append(outcome)
            if outcome.state == "fails":
                return outcome
            if not pool.has_part_in_pool(outcome):
                outcome.sample, outcome.results = None, {}
            if self.judged == budget:
                break
        report = pool.pooled(self.judge, self.outcomes, self.names_causes)
        return CaseOutcome(self.example, "fails", report=report) if report and report.verdict == "differs" else None

    def diagnosis(self, first: CaseOutcome, shrink: bool) -> Failure:
        if first.sample is None and first.fault is None:
            return Failure(first, condition="in no single case, but in their small results taken together")
        if self.names_causes:
            first = self._with_causes(first) if (explained := self.judge.explained(first)) is first else explained
        # A GPU is unusable after a fault, and a kernel that keeps state would not fail the same way twice.
        if not shrink or (first.fault and first.fault.kind in (DEVICE_FAULT, "result_remembered", "not_repeatable")):
            return Failure(first, first.case)
        is_below_noise = first.fault is None and self.judge(first.case).state != "fails"

        def judge(case: Case) -> CaseOutcome:
            outcome = self.judge(case, is_below_noise)
            return self.judge.explained(outcome) if first.fault and outcome.state == "fails" else outcome

        smallest, conditions = shrunk(first, judge, self.example.sizes, list(self.subject.inputs.example.tensors))
        # If the first failure has a cause, it is the one shown, since more values identify a cause more reliably.
        has_cause = any(cause["evidence"] == "model" for stage in first.failing_stages for cause in stage["causes"])
        shown = first if has_cause else self._with_causes(smallest) if self.names_causes else smallest
        return Failure(shown, smallest.case, " and ".join(conditions) and "when " + " and ".join(conditions))

    def _with_causes(self, outcome: CaseOutcome) -> CaseOutcome:
        if (sample := outcome.sample) is None:
            return outcome
        return replace(outcome, report=self.judge.check(sample.definition(), outcome.results, sample.tensors, True))

    def _next_step(self, failure: Failure | None) -> str:
        if failure is None:
            if not any(outcome.state == "passes" for outcome in self.outcomes):
                return "Give inputs on which each result varies, and is well conditioned."
            if self.judge.passes_in_f32():
                return 'The kernel seems to round nothing but its results. State precision="f32" to hold it to that.'
            return ""
        if failure.smallest and failure.smallest.layout != GIVEN:
            return "Follow the strides, copy the tensor, or raise an exception for it. Or rule it out with `supports`."
        return ""

    def summary(self, failure: Failure | None, replay: str) -> _core.KernelCases:
        smallest = ""
        if failure and (case := failure.smallest):
            sizes = ", ".join(f"{name}={size}" for name, size in case.sizes.items())
            smallest = "; ".join(filter(None, [sizes, *traits(case)])) or "the inputs as given"
        return _core.KernelCases(
            self.judged,
            coverage.typical_bound(self.outcomes),
            coverage.covered(self.subject, self.outcomes),
            coverage.left_out(self.subject, self.outcomes, self.refusals),
            smallest,
            failure.condition if failure else "",
            replay,
            self._next_step(failure),
        )
