"""Which operations of a model must stay in f32."""

import json
from dataclasses import dataclass
from typing import Unpack

from . import _core
from ._commands import Model, model_file
from ._errors import warn_of
from ._options import Resources
from ._sources import Path, Tensors


@dataclass(frozen=True)
class Plan:
    """The operations that `plan` keeps in f32.

    Attributes:
        stages: The results of the operations that stay in f32, in the order of execution.
        nodes: The names of those operations, as onnxruntime's `node_block_list` takes them.
        work_in_f32: The fraction of the model's arithmetic that those operations do.
        error: The largest relative RMS error of an output under the plan. It is at most `max_error`.
    """

    __module__ = "ulpscope"

    stages: tuple[str, ...]
    nodes: tuple[str, ...]
    work_in_f32: float
    error: float
    max_error: float


def plan(
    model: Model,
    inputs: Tensors = None,
    *,
    precision: object,
    max_error: float | None = None,
    output: Path | None = None,
    **options: Unpack[Resources],
) -> Plan:
    """Finds a cheap set of operations to keep in f32, so that nothing overflows and the outputs stay accurate.

    Args:
        model: As in `check`.
        inputs: As in `check`. The plan holds for values like these.
        precision: What the other operations compute in, such as "f16".
        max_error: The relative RMS error that an output may have. By default it is 3 times the error that the
            precision's rounding alone causes, without overflow.
        output: A .toml file to write, which `check` and `run` take as their precision.

    Raises:
        Error: If even f32 overflows, or misses `max_error`.
    """
    keywords = {"precision": precision, "max_error": max_error, "output": output, **options}

    def planned() -> str:
        if not callable(model):
            return _core.plan(model_file(model, inputs, **keywords))
        from .torch import _faithful, _reference

        trace = _reference.faithful_trace(model, inputs, options)
        return _core.plan(_faithful.arguments_of(trace, None, **keywords))

    result = json.loads(_core.as_command([], planned))
    warn_of(result["notes"])
    stages, nodes = (tuple(one[key] for one in result["in_f32"]) for key in ("stage", "node"))
    return Plan(stages, nodes, result["work_in_f32"], float(result["error"]), float(result["max_error"]))
