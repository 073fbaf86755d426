"""Which ports of a program are checked."""

from collections.abc import Sequence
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
# Checking one mixture of 64 experts takes as long as checking a hundred of the other programs.
PROGRAMS_PER_MIXTURE = 75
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


def _mixture_cases(program: Program, random: Random) -> list[Case]:
    """Every bf16 port and the two classic faults are checked with each dump, and some other faults with one."""
    layer = random.choice([index for index, rule in enumerate(program.rules) if rule.kind == EXPERTS_64])
    classic = [Fault(layer, "one_expert_fewer"), Fault(layer, "not_renormalised")]
    others = [fault for fault in program.own_faults if fault.step == layer and fault not in classic]
    mutants = list(product(classic, DUMPS))
    mutants += [(fault, random.choice(DUMPS)) for fault in _some_faults(others, program.common_faults, random)]
    correct = [Case(program.name, kernels, "bf16", None, dump) for kernels, dump in product(STYLES, DUMPS)]
    return correct + [Case(program.name, random.choice(list(STYLES)), "bf16", *mutant) for mutant in mutants]


def _some_faults(own: Sequence[Fault], common: Sequence[Fault], random: Random) -> list[Fault]:
    return random.sample(own, min(OWN_FAULTS, len(own))) + random.sample(common, COMMON_FAULTS)


def plan(seed: int, program: Program) -> list[Case]:
    random = Random(f"{seed} {program.label} cases")
    if EXPERTS_64 in program.kinds:
        return _mixture_cases(program, random)
    # Half of the cases dump the output alone, which is the hardest to judge.
    dumps = [*DUMPS, "output"] if program.inner_names else ["output", "steps"]
    ports = [(kernels, precision) for precision, names in KERNELS.items() for kernels in names]
    correct = [Case(program.name, *port, None, random.choice(dumps)) for port in random.sample(ports, CORRECT_PORTS)]
    faults = _some_faults(program.own_faults, program.common_faults, random)
    hosts = [port for port in ports if port[0] != ONNXRUNTIME]
    return correct + [Case(program.name, *random.choice(hosts), fault, random.choice(dumps)) for fault in faults]
