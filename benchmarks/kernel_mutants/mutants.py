"""Draws the sample of mutants, and makes each into a kernel that runs."""

import functools
import hashlib
import importlib.util
import inspect
import itertools
import random
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch

from . import cuda_rules, triton_rules
from .edit import CLASSES, Edit
from .kernel import Kernel
from .kernels import KERNELS

SAMPLE_SIZE = 480
BY_NAME = {kernel.name: kernel for kernel in KERNELS}
_NARROW_TYPES = {torch.float32: ("float16", "bfloat16"), torch.float16: ("float16",), torch.bfloat16: ("bfloat16",)}
_Item = TypeVar("_Item")


def _files(kernel: Kernel) -> list[Path]:
    """Returns the kernel's Python module, and then its CUDA source if it has one."""
    module = Path(inspect.getfile(kernel.forward))
    return [path for path in (module, module.with_name(f"{kernel.name}.cu")) if path.exists()]


@dataclass(frozen=True)
class Mutant:
    kernel: str
    path: Path
    edit: Edit

    def __str__(self) -> str:
        source = self.edit.applied_to(self.path.read_text())
        line = source.count("\n", 0, self.edit.start)
        changed = source.splitlines()[line].strip()
        return f"{self.kernel} | {self.edit.rule} | {self.path.name}:{line + 1} | {changed}"

    def load(self) -> Kernel:
        """Triton and nvcc both read source files, so this writes a changed copy of the kernel's files."""
        sources = {path: path.read_text() for path in _files(BY_NAME[self.kernel])}
        changed = self.edit.applied_to(sources[self.path])
        sources[self.path] = cuda_rules.with_headers(changed) if self.path.suffix == ".cu" else changed
        # The folder is named for its content, so that the compilers' caches serve later runs.
        digest = hashlib.sha256("".join([self.kernel, *sources.values()]).encode()).hexdigest()[:16]
        folder = Path.home() / ".cache/ulpscope/kernel_mutants" / digest
        folder.mkdir(parents=True, exist_ok=True)
        for path, source in sources.items():
            if not (folder / path.name).exists():
                with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
                    file.write(source)
                Path(file.name).replace(folder / path.name)
        name = f"{__package__}.kernels.mutant"
        spec = importlib.util.spec_from_file_location(name, folder / next(iter(sources)).name)
        assert spec is not None
        assert spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        kernels: list[Kernel] = module.KERNELS
        return next(kernel for kernel in kernels if kernel.name == self.kernel)


def mutants_of(kernel: Kernel) -> list[Mutant]:
    module, *cuda_sources = _files(kernel)
    roots = [function.__name__ for function in (kernel.forward, kernel.backward) if function]
    edits = triton_rules.edits(module.read_text(), roots, _NARROW_TYPES[kernel.inputs()[0].dtype])
    mutants = [Mutant(kernel.name, module, edit) for edit in edits]
    return mutants + [Mutant(kernel.name, path, e) for path in cuda_sources for e in cuda_rules.edits(path.read_text())]


def _in_turn(groups: Iterable[Iterable[_Item]]) -> Iterator[_Item]:
    return (item for items in itertools.zip_longest(*groups) for item in items if item is not None)


@functools.cache
def sample() -> list[Mutant]:
    """Kernels take turns, and so do the classes of rule in each, so that the many masks do not crowd out the rest."""
    queues = []
    for kernel in KERNELS:
        generator, mutants = random.Random(kernel.name), mutants_of(kernel)
        generator.shuffle(mutants)
        classes = generator.sample(CLASSES, len(CLASSES))
        queues.append(list(_in_turn([m for m in mutants if m.edit.rule_class == name] for name in classes)))
    chosen = set(itertools.islice(_in_turn(queues), SAMPLE_SIZE))
    return [mutant for queue in queues for mutant in queue if mutant in chosen]
