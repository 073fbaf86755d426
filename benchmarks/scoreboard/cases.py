"""Which ports are scored. The list depends on the seed alone, so any case can be made again without the others."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import cycle, product
from random import Random

from .exports import EXPORTERS
from .faults import FAULTS
from .faults.fault import Fault
from .subjects import MAIN, SUBJECTS

DENSITIES = ("dense", "layers", "output")
PRECISIONS = ("f32", "f16", "bf16")
CORRECT_KERNELS = [
    *product(("eager", "fused"), PRECISIONS),
    ("autocast", "bf16"),
    ("onnxruntime", "f32"),
    ("onnxruntime_optimised", "f32"),
]


@dataclass(frozen=True)
class Port:
    subject: str
    exporter: str
    precision: str
    kernels: str = "fused"
    fault: Fault | None = None
    everywhere: bool = False

    @property
    def name(self) -> str:
        flaw = f"{self.fault.name}{'_everywhere' * self.everywhere}" if self.fault else "correct"
        return f"{self.subject}/{self.exporter}/{self.kernels}/{self.precision}/{flaw}"


@dataclass(frozen=True)
class Case:
    port: Port
    density: str

    @property
    def name(self) -> str:
        return f"{self.port.name}/{self.density}"


def _faulty_ports(fault: Fault, subjects: list[str], random: Random) -> list[Port]:
    """One for each exporter, in different models and precisions where the fault allows it."""
    hosts, precisions = (cycle(random.sample(choices, len(choices))) for choices in (subjects, fault.precisions))
    return [
        Port(next(hosts), exporter, next(precisions), fault=fault, everywhere=fault.systemic and index > 0)
        for index, exporter in enumerate(random.sample(EXPORTERS, len(EXPORTERS)))
    ]


def plan(seed: int, subjects: Collection[str] = MAIN) -> list[Case]:
    ports = [
        Port(subject, exporter, precision, kernels)
        for subject, exporter, (kernels, precision) in product(subjects, EXPORTERS, CORRECT_KERNELS)
    ]
    cases = [Case(port, density) for port in ports for density in DENSITIES]
    for fault in FAULTS:
        if hosts := [name for like in fault.subjects for name in subjects if like in (name, SUBJECTS[name].faults_of)]:
            first, second = _faulty_ports(fault, hosts, Random(f"{seed} {fault.name}"))
            # The search for a cause through a whole model is the slowest part, so it is made once for each fault.
            cases += [Case(first, density) for density in DENSITIES] + [Case(second, "dense"), Case(second, "layers")]
    return cases


def quick_plan(seed: int) -> list[Case]:
    """The small models without their output-only dumps, and the dense dumps of MiniLM against one export."""
    small = [case for case in plan(seed, ("decoder", "unet")) if case.density != "output"]
    minilm = [
        case for case in plan(seed, ("minilm",)) if (case.port.exporter, case.density) == ("torchscript", "dense")
    ]
    return small + minilm
