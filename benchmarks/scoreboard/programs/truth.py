"""Runs the ports of one program, and finds what is true of each without ulpscope."""

from dataclasses import dataclass
from functools import cached_property

import onnx
import torch
from torch import Tensor

from ..judges import RULES
from ..runtime import DTYPES, Tensors, run_onnxruntime
from .cases import KERNELS, ONNXRUNTIME, Case
from .kernels import STYLES
from .program import Program
from .step import rms

# A mutant is plain if its error is over this many times that of every correct port.
PLAIN_RATIO = 5
# A program is of no use in a precision in which even its best correct port has this relative error.
GARBAGE = 0.3
# A fault is no fault in a format if it changes the exact result by less than this fraction of the format's epsilon.
NEGLIGIBLE = 1 / 8


@dataclass(frozen=True)
class Truth:
    # "correct", "plain" or "other". The last two are mutants.
    role: str
    # The port's relative error, and the largest among the correct ports, at the output where their ratio is largest.
    error: float
    correct_error: float
    # Whether `assert_close` with its defaults passes the mutant's correct twin and fails the mutant.
    separated: bool = False


def relative_error(port: Tensor, exact: Tensor) -> float:
    """The RMS error over the RMS of the exact values. Indices, which are int64, are off by one where unequal."""
    if exact.dtype == torch.int64:
        return rms(port != exact)
    return rms(port.double() - exact.double()) / (rms(exact) or 1) if port.isfinite().all() else torch.inf


class Ports:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.exact = program.run()
        self._outputs = program.dumped("output")
        self._correct: dict[tuple[str, str], Tensors] = {}

    @cached_property
    def reference(self) -> bytes:
        return bytes(self.program.reference().SerializeToString())

    def correct(self, kernels: str, precision: str) -> Tensors:
        if (kernels, precision) not in self._correct:
            if kernels == ONNXRUNTIME:
                # The optimiser is off, because it may quantise the weights that stand next to a quantiser.
                model = onnx.load_from_string(self.reference)
                values = run_onnxruntime(model, self.program.inputs, list(self.exact), optimise=False)
            else:
                values = self.program.run(STYLES[kernels], precision)
            self._correct[kernels, precision] = values
        return self._correct[kernels, precision]

    def examine(self, case: Case) -> tuple[Tensors, Truth] | str:
        """Returns the dump of a case and the truth about it, or the reason why the case is left out."""
        twin = self.correct(case.kernels, case.precision)
        if not _is_finite(twin):
            return "the correct port overflows"
        runs = (self.correct(kernels, case.precision) for kernels in KERNELS[case.precision])
        peers = [self._errors(run, self._outputs) for run in runs if _is_finite(run)]
        if min(max(errors.values()) for errors in peers) > GARBAGE:
            return "every correct port is garbage"
        worst = {name: max(errors[name] for errors in peers) for name in self._outputs}
        names = self.program.dumped(case.dump)
        if case.fault is None:
            errors = self._errors(twin, self._outputs)
            return {name: twin[name] for name in names}, Truth("correct", max(errors.values()), max(worst.values()))

        mutant = self.program.run(STYLES[case.kernels], case.precision, case.fault)
        effects = self._errors(self.program.run(fault=case.fault), names)
        changed = [name for name in names if effects[name] > NEGLIGIBLE * torch.finfo(DTYPES[case.precision]).eps]
        if all(mutant[name].equal(twin[name]) for name in changed):
            return "the fault does not reach the dump"
        errors = self._errors(mutant, self._outputs)
        output = max(self._outputs, key=lambda name: (name in changed, errors[name] / (worst[name] + 1e-30)))
        role = "plain" if output in changed and errors[output] > PLAIN_RATIO * worst[output] else "other"
        separated = self._is_close(twin, names) and not self._is_close(mutant, names)
        return {name: mutant[name] for name in names}, Truth(role, errors[output], worst[output], separated)

    def _pair(self, values: Tensors, name: str) -> tuple[Tensor, Tensor]:
        """Returns a port's value and the exact one. Rows whose order is free are sorted first."""
        if name in self._outputs and self.program.steps[-1].unordered:
            return values[name].sort().values, self.exact[name].sort().values
        return values[name], self.exact[name]

    def _errors(self, values: Tensors, names: list[str]) -> dict[str, float]:
        return {name: relative_error(*self._pair(values, name)) for name in names}

    def _is_close(self, values: Tensors, names: list[str]) -> bool:
        return all(RULES["assert_close"](*self._pair(values, name)) for name in names)


def _is_finite(values: Tensors) -> bool:
    return all(value.isfinite().all() for value in values.values())
