"""The faults that any step can have. Those of one step alone stand in its own code."""

import torch
from torch import Tensor

from .kernels import Kernels
from .step import rms


def spoil(k: Kernels, y: Tensor) -> Tensor:
    """Changes the result of a step, before it is stored, if the planted fault is one of these."""
    if len(y) > 1 and k.has("last_row_unwritten"):
        return torch.cat([y[:-1], torch.zeros_like(y[-1:])])
    if len(y) > 1 and k.has("two_rows_swapped"):
        return torch.cat([y[:2].flip(0), y[2:]])
    if not y.is_floating_point():
        return y
    if gain := k.pick(0.0, gain_10_percent=0.1, gain_2_percent=0.02, gain_3000_ppm=3e-3, gain_100_ppm=1e-4):
        return y * (1 + gain)
    if offset := k.pick(0.0, offset_5_percent=0.05, offset_2000_ppm=2e-3):
        return y + offset * rms(y)
    if y.shape[1] > 1 and k.has("last_column_5_percent"):
        return torch.cat([y[:, :-1], y[:, -1:] * 1.05], 1)
    if noise := k.pick(0.0, garbage_in_last_rows=1.0, noise_in_last_rows=0.03):
        first = len(y) * 4 // 5
        garbage = torch.randn(y[first:].shape, generator=torch.Generator().manual_seed(0)).to(y.dtype) * rms(y)
        return torch.cat([y[:first], y[first:] * (noise < 1) + noise * garbage])
    return y
