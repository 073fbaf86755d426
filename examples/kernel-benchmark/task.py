"""A task in the form that benchmarks of generated kernels use: a ReLU, and then an RMS norm."""

import torch


class Model(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(width))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = torch.relu(x)
        return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * self.gain


def get_inputs() -> list[torch.Tensor]:
    return [torch.rand(16, 256)]


def get_init_inputs() -> list[int]:
    return [256]
