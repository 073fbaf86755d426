"""Checks one case, and sets the answer beside the truth."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import save_file

from ..judges import run_check
from .cases import Case
from .truth import Ports, Truth


@dataclass(frozen=True)
class LeftOut:
    case: Case
    reason: str


@dataclass(frozen=True)
class Outcome:
    case: Case
    # The kinds of hard step in the program.
    kinds: set[str]
    truth: Truth
    # "pass", "differs", "undecided" or "error".
    verdict: str
    # The first stage that differs, or the message of an error.
    detail: str = ""
    causes: tuple[str, ...] = ()
    stages_above_bound: tuple[str, ...] = ()

    def passed_though_separated(self) -> bool:
        return self.verdict == "pass" and self.truth.separated

    def miss(self) -> str | None:
        """What was wrong or lacking in the answer of `check`, if anything."""
        if self.verdict == "error":
            return f"ERROR, {self.detail}"
        correct = self.truth.role == "correct"
        findings = {
            f"FALSE ALARM at {self.detail}": correct and self.verdict == "differs",
            "PLAIN MUTANT PASSED": self.truth.role == "plain" and self.verdict == "pass",
            "undecided": correct and self.verdict == "undecided",
            "plain mutant undecided": self.truth.role == "plain" and self.verdict == "undecided",
            f"naming {', '.join(self.causes)}": correct and bool(self.causes),
            f"passed above its bound at {', '.join(self.stages_above_bound)}": bool(self.stages_above_bound),
            "passed where assert_close separates it from its twin": self.passed_though_separated(),
        }
        found = "; ".join(finding for finding, holds in findings.items() if holds)
        sizes = f"error {self.truth.error:.2g}, correct ports up to {self.truth.correct_error:.2g}"
        return f"{found} ({sizes})" if found else None


def score(ports: Ports, case: Case, ulpscope: Path, folder: Path) -> Outcome | LeftOut:
    """Leaves the files of the case in `folder`."""
    examined = ports.examine(case)
    if isinstance(examined, str):
        return LeftOut(case, examined)
    dump, truth = examined
    model, inputs, port = folder / "model.onnx", folder / "inputs.safetensors", folder / "port.safetensors"
    folder.mkdir(parents=True, exist_ok=True)
    model.write_bytes(ports.reference)
    save_file(ports.program.inputs, inputs)
    # The format refuses tensors that share memory, as a step's input and its result may.
    save_file({name: value.contiguous().clone() for name, value in dump.items()}, port)
    # The tensors are too small to gain from threads, and --jobs spreads whole programs over the cores.
    options = ["--inputs", inputs, "--precision", case.precision, "--threads", 1]
    command = [str(word) for word in (ulpscope, "check", model, port, *options)]
    (folder / "check.sh").write_text(f'{shlex.join(command)} "$@"\n')
    report = run_check(command)
    detail = report.error or report.answer.first_difference or ""
    causes, above = tuple(dict.fromkeys(report.named_causes())), tuple(report.stages_above_bound())
    return Outcome(case, ports.program.kinds, truth, report.answer.verdict, detail, causes, above)
