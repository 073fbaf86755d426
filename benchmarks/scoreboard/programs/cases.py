"""Which ports of a program are checked."""

from dataclasses import dataclass
from itertools import product
from random import Random

from .grammar import EXPERTS_64
from .kernels import STYLES
from .program import DUMPS, Fault, Program

ONNXRUNTIME = "onnxruntime"
# In f32, a fused step is the same as an eager one.
KERNELS = {"f32": ("eager", "textbook", "reordered", ONNXRUNTIME), "f16": tuple(STYLES), "bf16": tuple(STYLES)}
PROGRAMS, QUICK_PROGRAMS = 300, 24
PROGRAMS_PER_MIXTURE = 50
# How many correct ports of a program are checked, and how many mutants with a step's own fault and a common one.
CORRECT_PORTS, OWN_FAULTS, COMMON_FAULTS = 7, 4, 2


@dataclass(frozen=True)
class Case:
    program: str
    kernels: str
    precision: str
    fault: Fault | None
    dump: str

    @property
    def name(self) -> str:
        return f"{self.program}/{self.kernels}/{self.precision}/{self.fault or 'correct'}/{self.dump}"


def labels(programs: int) -> list[str]:
    mixtures = -(-programs // PROGRAMS_PER_MIXTURE)
    return [*(f"p{index}" for index in range(programs)), *(f"moe{index}" for index in range(mixtures))]


def plan(seed: int, program: Program) -> list[Case]:
    random = Random(f"{seed} {program.label} cases")
    dumps = list(DUMPS if program.inner_names else DUMPS[:-1])
    ports = [(kernels, precision) for precision, names in KERNELS.items() for kernels in names]
    if EXPERTS_64 in program.kinds:
        ports = [(kernels, precision) for kernels, precision in ports if precision == "bf16"]
        correct = [Case(program.name, kernels, "bf16", None, dump) for kernels, dump in product(STYLES, dumps)]
        layer = random.choice([index for index, rule in enumerate(program.rules) if rule.kind == EXPERTS_64])
        faults = [fault for fault in program.own_faults if fault.step == layer]
    else:
        # Half of the cases dump the output alone, which is the hardest to judge.
        dumps += ["output"] * (len(dumps) - 2)
        correct = [
            Case(program.name, *port, None, random.choice(dumps)) for port in random.sample(ports, CORRECT_PORTS)
        ]
        faults = random.sample(program.own_faults, min(OWN_FAULTS, len(program.own_faults)))
    faults += random.sample(program.common_faults, COMMON_FAULTS)
    hosts = [port for port in ports if port[0] != ONNXRUNTIME]
    return correct + [Case(program.name, *random.choice(hosts), fault, random.choice(dumps)) for fault in faults]
