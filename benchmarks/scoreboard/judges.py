"""`ulpscope check`, and the rules that people use without it, applied to one dump."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .runtime import Tensors


@dataclass(frozen=True)
class Answer:
    # "pass", "differs", "undecided", or "error" if the command could not compare.
    verdict: str
    # As the port names it.
    first_difference: str | None = None


@dataclass(frozen=True)
class Report:
    answer: Answer
    # The JSON of each stage, by the port's name for it.
    stages: dict[str, Any]
    error: str = ""

    def causes(self, stage: str | None) -> list[str]:
        return [cause["kind"] for cause in self.stages.get(stage or "", {}).get("causes", [])]

    def tested_causes(self, stage: str | None) -> list[str]:
        """Those that were emulated in the model, and are not just a pattern in the errors."""
        return [one["kind"] for one in self.stages.get(stage or "", {}).get("causes", []) if one["evidence"] == "model"]

    def named_causes(self) -> list[str]:
        return [kind for stage in self.stages for kind in self.causes(stage)]

    def stages_above_bound(self) -> list[str]:
        """The stages of a pass whose measured error is above the bound that the pass gives for them."""
        if self.answer.verdict != "pass":
            return []
        bounds = {name: (stage.get("noise") or {}).get("ruled_out") for name, stage in self.stages.items()}
        # JSON has no NaN or infinity, so the report spells them as strings. A NaN is below no bound.
        return [
            name
            for name, bound in bounds.items()
            if bound is not None and not float(self.stages[name]["relative_rms"]) <= float(bound)
        ]


def run_check(command: list[str]) -> Report:
    result = subprocess.run([*command, "--json"], capture_output=True, text=True, check=False)
    verdict = {0: "pass", 1: "differs", 3: "undecided"}.get(result.returncode)
    if verdict is None:
        return Report(Answer("error"), {}, f"exit {result.returncode}: {(result.stderr or result.stdout).strip()}")
    report = json.loads(result.stdout)
    first = next(
        (stage["port_name"] for stage in report["stages"] if stage["name"] == report["first_difference"]), None
    )
    return Report(Answer(verdict, first), {stage["port_name"]: stage for stage in report["stages"]})


def _assert_close(port: Tensor, reference: Tensor) -> bool:
    """With PyTorch's default tolerances for the type of the dump."""
    try:
        torch.testing.assert_close(port, reference.to(port.dtype))
    except AssertionError:
        return False
    return True


RULES: dict[str, Callable[[Tensor, Tensor], bool]] = {
    "assert_close": _assert_close,
    "cosine > 0.999": lambda port, reference: bool(torch.cosine_similarity(port.double(), reference, dim=0) > 0.999),
    "rtol = atol = 1e-2": lambda port, reference: torch.allclose(port.double(), reference, rtol=1e-2, atol=1e-2),
}


def apply_rule(passes: Callable[[Tensor, Tensor], bool], dump: Tensors, reference: Tensors) -> Answer:
    first = next((name for name, value in dump.items() if not passes(value.flatten(), reference[name].flatten())), None)
    return Answer("differs" if first else "pass", first)


def share_of_signal(correct: Tensor, faulty: Tensor) -> float:
    """A fault's size in the terms of a pass's bound, where the signal is the distance from the column's mean.

    The bound is about medians. Those miss a fault in a few elements, so the ratio of RMS values counts if it is larger.
    """
    if not faulty.isfinite().all():
        return float("inf")
    rows = correct.double().reshape(-1, correct.shape[-1])
    signal = (rows - rows.mean(0) if len(rows) > 1 else rows).abs()
    error = (faulty.double() - correct.double()).abs()
    return float(max(error.median() / signal[signal > 0].median(), error.norm() / signal.norm()))
