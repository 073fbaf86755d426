"""The keywords of `check`, `diff` and `run`. Each is the command's option of that name."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias, TypedDict

from ._sources import Path, Tensors

Globs: TypeAlias = str | Sequence[str]
Settings: TypeAlias = Mapping[str, object]


class CommonOptions(TypedDict, total=False):
    threads: int


class Resources(CommonOptions, total=False):
    memory: float


class ModelOptions(Resources, total=False):
    set: Settings
    device: str
    capture_mma: bool


class DiffOptions(CommonOptions, total=False):
    exact: bool
    rtol: float
    atol: float
    ulp: int
    probabilities: bool
    logits: bool
    max_probability_error: float
    baseline: Tensors
    limits: Path
    only: Globs
    ignore: Globs
    allow_missing: bool
    map: Path
    save_map: Path
    save_limits: Path
    html: Path
    junit: Path
    hashes: bool


class DumpOptions(DiffOptions, total=False):
    as_weights: bool


class CheckOptions(DiffOptions, ModelOptions, total=False):
    weights: Tensors
    reproducer: Path
    no_causes: bool
    port_inputs: Tensors
    port_set: Settings
