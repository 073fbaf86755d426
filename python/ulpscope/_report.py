"""The result of `check` and `diff`."""

import html
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from . import _core

Verdict: TypeAlias = Literal["identical", "rounding", "within_tolerance", "undecided", "differs"]


@dataclass(frozen=True)
class Cause:
    """An explanation that was tested.

    Attributes:
        kind: A stable word for scripts, such as "gelu_tanh" or "axes_permuted".
        detail: The explanation, in whole sentences.
        evidence: "model" for a change to the model that reproduces the port, "values" for a pattern in the errors, or
            "kernel" for a fault that was seen while one ran.
    """

    kind: str
    detail: str
    evidence: str


@dataclass(frozen=True)
class Stage:
    """One pair of tensors. A subscript gives any key of the JSON report, as in `stage["noise"]["rms_z"]`.

    Attributes:
        name: The reference's name for the stage.
        max_error: The largest absolute error. NaN if the sizes differ.
        causes: The explanations that were found, with the best first.
    """

    name: str
    port_name: str
    verdict: Verdict
    shape: tuple[int, ...]
    max_error: float
    mean_error: float
    relative_rms: float
    causes: tuple[Cause, ...]
    _json: dict[str, Any] = field(repr=False, compare=False)

    def __getitem__(self, key: str) -> Any:
        return self._json[key]


def _stage_from(record: dict[str, Any]) -> Stage:
    causes = tuple(Cause(cause["kind"], cause["detail"], cause["evidence"]) for cause in record["causes"])
    # float() also reads the JSON's "nan" and "inf".
    max_error, mean_error, relative_rms = (float(record[key]) for key in ("max_error", "mean_error", "relative_rms"))
    name, port_name, verdict, shape = record["name"], record["port_name"], record["verdict"], tuple(record["shape"])
    return Stage(name, port_name, verdict, shape, max_error, mean_error, relative_rms, causes, record)


@dataclass(frozen=True)
class _Rendered:
    """A report as it is pickled."""

    verdict: Verdict
    forms: tuple[str, str, str]

    def text(self) -> str:
        return self.forms[0]

    def json(self) -> str:
        return self.forms[1]

    def html(self) -> str:
        return self.forms[2]


class Report:
    """Prints as the command does, and shows its charts in a notebook. It is true if it passed, so it can be asserted.

    Attributes:
        verdict: The verdict of the worst stage, or "undecided" if a tensor lacks its partner.
        first_difference: The reference's name for the first stage that differs, or None.
        stages: The compared stages, in the order of execution.
        fault: What stopped a launch file's kernel, such as a read out of bounds, or None. The verdict is "differs".
    """

    __module__ = "ulpscope"

    def __init__(self, source: _core.Report | _Rendered) -> None:
        # Each form is rendered when it is asked for, since a test that passes asks for none.
        self._source = source
        self.verdict: Verdict = source.verdict

    @cached_property
    def _record(self) -> dict[str, Any]:
        return self.to_dict()

    @property
    def first_difference(self) -> str | None:
        name: str | None = self._record["first_difference"]
        return name

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(map(_stage_from, self._record["stages"]))

    @property
    def fault(self) -> Cause | None:
        fault = self._record.get("fault")
        return Cause(fault["kind"], fault["detail"], "kernel") if fault else None

    @property
    def passed(self) -> bool:
        """Whether the verdict is a pass, that is, neither "differs" nor "undecided"."""
        return self.verdict not in ("differs", "undecided")

    def to_dict(self) -> dict[str, Any]:
        """Returns what the command prints with --json."""
        record: dict[str, Any] = json.loads(self._source.json())
        return record

    def to_html(self) -> str:
        """Returns the page that the command writes with --html."""
        return self._source.html()

    def __reduce__(self) -> tuple[Any, ...]:
        return Report, (_Rendered(self.verdict, (self._source.text(), self._source.json(), self._source.html())),)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._source.text().rstrip("\n")

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook.
        style = "width: 100%; height: 40em; border: 0; resize: vertical"
        return (
            f'<iframe title="ulpscope report" sandbox srcdoc="{html.escape(self.to_html())}" style="{style}"></iframe>'
        )
