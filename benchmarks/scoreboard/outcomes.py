"""Scores one dump of one port against what is known to be true of it."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import save_file

from .cases import Case
from .faults.fault import first_change
from .judges import RULES, Answer, Report, apply_rule, run_check, share_of_signal
from .ports import Workshop

ULPSCOPE = "ulpscope check"


@dataclass(frozen=True)
class Outcome:
    case: Case
    report: Report
    # By ULPSCOPE and the names of RULES.
    answers: dict[str, Answer]
    # For a faulty port: the first dumped stage that the fault changes, and by what share of the signal.
    faulty_stage: str | None
    fault_size: float
    # Whether `assert_close` with its defaults passes the same port without the fault, and fails this one.
    separated: bool

    @property
    def expected_cause(self) -> str | None:
        return self.case.port.fault.cause if self.case.port.fault else None

    @property
    def named_causes(self) -> list[str]:
        return self.report.named_causes()

    @property
    def bound(self) -> float:
        """What the report rules out at the faulty stage. A pass that gives no bound claims to rule out everything."""
        noise = self.report.stages.get(self.faulty_stage or "", {}).get("noise") or {}
        return float(noise.get("ruled_out") or 0)

    def says(self, verdict: str, judge: str = ULPSCOPE) -> bool:
        return self.answers[judge].verdict == verdict

    def located(self, judge: str = ULPSCOPE) -> bool:
        return self.says("differs", judge) and self.answers[judge].first_difference == self.faulty_stage

    def false_pass(self) -> bool:
        return self.says("pass") and self.fault_size > self.bound

    def passed_though_separated(self) -> bool:
        return self.says("pass") and self.separated

    def right_cause(self) -> bool:
        """Only the first cause counts, so that naming many gains nothing."""
        return self.located() and self.report.causes(self.faulty_stage)[:1] == [self.expected_cause]

    def wrong_cause(self) -> bool:
        tested = self.report.tested_causes(self.answers[ULPSCOPE].first_difference)
        return self.expected_cause is not None and tested[:1] not in ([], [self.expected_cause])

    def miss(self) -> str | None:
        """What was wrong or lacking in the answer of `check`, if anything."""
        answer = self.report.answer
        if self.says("error"):
            return f"ERROR, {self.report.error}"
        if self.report.stages_above_bound() and not self.false_pass():
            return f"passed above its bound at {', '.join(self.report.stages_above_bound())}"
        if self.case.port.fault is None:
            causes = f", naming {', '.join(dict.fromkeys(self.named_causes))}" if self.named_causes else ""
            if self.says("differs"):
                return f"FALSE ALARM at {answer.first_difference}{causes}"
            return f"{answer.verdict}{causes}" if causes or self.says("undecided") else None
        if not self.says("differs"):
            verdict = "FALSE PASS" if self.false_pass() else answer.verdict
            verdict += ", where assert_close separates it from its twin" * self.passed_though_separated()
            return f"{verdict}: {self.faulty_stage} is off by {self.fault_size:.2g}, and the bound is {self.bound:.2g}"
        if not self.located():
            return f"located at {answer.first_difference}, not {self.faulty_stage}"
        if self.expected_cause and not self.right_cause():
            named = ", ".join(self.report.causes(self.faulty_stage)) or "no cause"
            return f"{'WRONG CAUSE, ' * self.wrong_cause()}{named} at {self.faulty_stage}, not {self.expected_cause}"
        return None


def score(workshop: Workshop, case: Case, ulpscope: Path, folder: Path) -> Outcome | None:
    """Leaves the files of the case in `folder`. None if the fault does not reach any stage of this dump."""
    port = case.port
    correct, dump = workshop.dumps(port, case.density)
    stage = first_change(correct, dump) if port.fault else None
    if port.fault and stage is None:
        return None
    inputs_file, dump_file = folder / "inputs.safetensors", folder / "port.safetensors"
    folder.mkdir(parents=True, exist_ok=True)
    save_file(workshop.inputs, inputs_file)
    save_file(dump, dump_file)
    # Exporters fold some modules into constants, and a dump of such a module has no partner.
    options = ["--inputs", inputs_file, "--precision", port.precision, "--allow-missing"]
    command = [str(word) for word in (ulpscope, "check", workshop.graph(port), dump_file, *options)]
    (folder / "check.sh").write_text(f'{shlex.join(command)} "$@"\n')
    report = run_check(command)
    answers = {name: apply_rule(rule, dump, workshop.reference.stages) for name, rule in RULES.items()}
    size = share_of_signal(correct[stage], dump[stage]) if stage else 0.0
    twin = apply_rule(RULES["assert_close"], correct, workshop.reference.stages)
    separated = (twin.verdict, answers["assert_close"].verdict) == ("pass", "differs")
    return Outcome(case, report, {ULPSCOPE: report.answer} | answers, stage, size, separated)
