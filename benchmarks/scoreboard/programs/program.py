"""One program: how it is drawn from a seed, run in PyTorch, and written as ONNX."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import onnx
import torch
from torch import Tensor

from ..runtime import Tensors
from .faults import spoil
from .grammar import EXPERTS_LAYER, SMOOTH, Rule, draw_rules
from .graph import Graph
from .kernels import EXACT, Kernels, Style
from .step import Draw, Step, rms

# What a port dumps: the outputs, the result of every step, or also such inner values as masks and a router's choices.
DUMPS = ("output", "steps", "inner")


@dataclass(frozen=True)
class Fault:
    step: int
    name: str

    def __str__(self) -> str:
        return f"{self.step}_{self.name}"


@dataclass(frozen=True)
class Program:
    # "p7" is the eighth random program of its seed, and "moe7" the eighth mixture of 64 experts.
    label: str
    rules: Sequence[Rule]
    steps: Sequence[Step]
    inputs: Tensors
    # The faults that stand in the code of a step, and those that any step can have.
    own_faults: Sequence[Fault]
    common_faults: Sequence[Fault]
    inner_names: Sequence[str]

    @property
    def name(self) -> str:
        return "-".join([self.label, *(rule.name for rule in self.rules)])

    @property
    def kinds(self) -> set[str]:
        return {rule.kind for rule in self.rules} - {SMOOTH} or {SMOOTH}

    @property
    def stages(self) -> list[str]:
        return [_stage(index, rule) for index, rule in enumerate(self.rules)]

    def dumped(self, dump: str) -> list[str]:
        last = self.stages[-1]
        outputs = [last, *(f"{last}_{name}" for name in self.steps[-1].outputs)]
        more = {"output": [], "steps": self.stages, "inner": [*self.stages, *self.inner_names]}[dump]
        return list(dict.fromkeys([*more, *outputs]))

    def run(self, style: Style = EXACT, precision: str = "f64", fault: Fault | None = None) -> Tensors:
        """Returns every value that a port can dump, in the port's format."""
        values: Tensors = {}
        earlier = [self.inputs["x"]]
        for index, (stage, step) in enumerate(zip(self.stages, self.steps, strict=True)):
            k = Kernels(style, precision, earlier, fault.name if fault and fault.step == index else None)
            earlier.append(k.store(spoil(k, step.port(k, k.load(earlier[-1])))))
            values |= {f"{stage}_{name}": value for name, value in k.inner_values.items()} | {stage: earlier[-1]}
        return values

    def reference(self) -> onnx.ModelProto:
        g = Graph(self.inputs)
        g.earlier.append("x")
        for g.step, step in zip(self.stages, self.steps, strict=True):
            g.earlier.append(g.rename(step.reference(g, g.earlier[-1]), g.step))
        exact = self.run()
        return g.model({name: exact[name] for name in self.dumped("output")})


def _stage(index: int, rule: Rule) -> str:
    return f"s{index}_{rule.name}"


def _is_degenerate(y: Tensor) -> bool:
    """A result that is not finite, or whose rows are all but equal, leaves nothing for a later step to test."""
    y = y.double()
    return not y.isfinite().all() or (len(y) > 1 and rms(y - y.mean(0)) <= 0.02 * rms(y))


def assemble(label: str, rules: Sequence[Rule], draw: Draw) -> Program | None:
    """Draws the sizes and weights of each step. Returns None if the result of some step is degenerate."""
    steps, own, common, inner = [], [], [], []
    for index, rule in enumerate(rules):
        steps.append(rule.make(draw))
        k, after = Kernels(EXACT, "f64", draw.earlier), Kernels(EXACT, "f64", draw.earlier)
        draw.earlier.append(spoil(after, steps[-1].port(k, draw.x)))
        if _is_degenerate(draw.x):
            return None
        own += [Fault(index, name) for name in k.possible_faults]
        common += [Fault(index, name) for name in after.possible_faults]
        inner += [f"{_stage(index, rule)}_{name}" for name in k.inner_values]
    return Program(label, rules, steps, draw.inputs, own, common, inner)


def draw_program(seed: int, label: str) -> Program:
    """A program depends on the seed and its label alone, so it can be made again without the others."""
    # PyTorch splits sums among threads, so its bits would depend on the machine's size.
    torch.set_num_threads(1)
    random = Random(f"{seed} {label}")
    while True:
        if label.startswith("moe"):
            rules, draw = EXPERTS_LAYER * (1 + int(label[3:]) % 2), Draw(random, (67, 32), on_grid=True)
        else:
            shape = random.choice((12, 17, 24, 33, 40)), random.choice((16, 24, 32, 50))
            rules, draw = draw_rules(random), Draw(random, shape, on_grid=random.random() < 0.5)
        if program := assemble(label, rules, draw):
            return program
