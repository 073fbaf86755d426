"""Judges the small results of many cases as one tensor.

The limit on a single number is over 7 sigma, and no gain can be told from it. Over dozens, the limit is 2 sigma.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _core
from . import values
from .judge import CaseOutcome, Judge

_LARGEST_RESULT = 64
_FEWEST_CASES = 4


def _small_results(outcome: CaseOutcome) -> list[str]:
    # Only plain values are pooled, since results of very different magnitudes cannot be judged as one tensor.
    results = outcome.results.items() if values.KINDS[outcome.case.values].is_plain else ()
    return [name for name, y in results if values.is_float(y) and 0 < y.numel() <= _LARGEST_RESULT]


def has_part_in_pool(outcome: CaseOutcome) -> bool:
    return bool(_small_results(outcome))


def pooled(judge: Judge, outcomes: Sequence[CaseOutcome], causes: bool) -> _core.Report | None:
    members = defaultdict(list)
    for index, outcome in enumerate(outcomes):
        for name in _small_results(outcome):
            members[name].append(index)
    groups = {name: indices for name, indices in members.items() if len(indices) >= _FEWEST_CASES}
    samples = {index: sample for group in groups.values() for index in group if (sample := outcomes[index].sample)}
    if not samples:
        return None

    def joined(results: dict[int, dict[str, Tensor]]) -> dict[str, Tensor]:
        return {
            f"{name} of {len(indices)} cases": torch.cat([results[index][name].flatten() for index in indices])
            for name, indices in groups.items()
        }

    def reference(**tensors: Tensor) -> dict[str, Tensor]:
        return joined(
            {
                index: sample.definition()(**{name: tensors[f"{name} {index}"] for name in sample.tensors})
                for index, sample in samples.items()
            }
        )

    inputs = {f"{name} {index}": x for index, sample in samples.items() for name, x in sample.tensors.items()}
    return judge.check(reference, joined({index: dict(outcomes[index].results) for index in samples}), inputs, causes)
