"""Lays counts out as Markdown tables, and bounds the rate of false alarms."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields
from typing import Any

from scipy.stats import beta


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def table_of_counts(title: str, rows: Mapping[str, Any]) -> str:
    """Each row is an instance of the same dataclass, whose fields name the columns."""
    names = [field.name for counts in list(rows.values())[:1] for field in fields(counts)]
    header = [name.replace("_", " ").replace("assert close", "assert_close") for name in names]
    return table([title, *header], [[name, *astuple(counts)] for name, counts in rows.items()])


def false_alarm_rate(alarms: int, trials: int, what: str) -> str:
    """States the one-sided Clopper-Pearson bound, which takes the trials to be independent."""
    bound = beta.ppf(0.95, alarms + 1, trials - alarms) if alarms < trials else 1.0
    return f"{alarms} of {trials} {what} had a false alarm. With 95% confidence, the rate is below {bound:.3%}."
