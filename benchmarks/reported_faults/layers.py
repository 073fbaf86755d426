"""The layers that all of the models share. Each holds its correct code and its faulty variants side by side."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 64
HEADS = 4
HEAD_SIZE = WIDTH // HEADS
TOKENS = 32


class Part(nn.Module):
    """A module that computes correctly unless `fault` is the name of one of its faults."""

    fault = ""


def split_heads(x: Tensor) -> Tensor:
    return x.unflatten(-1, (-1, HEAD_SIZE)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


class Norm(Part):
    """RMSNorm, or LayerNorm if `centred`. The stored gain is the real gain minus `offset`."""

    def __init__(self, width: int = WIDTH, *, centred: bool = False, offset: float = 0.0) -> None:
        super().__init__()
        self.centred, self.offset = centred, offset
        self.weight = nn.Parameter(1 - offset + 0.25 * torch.randn(width))

    def forward(self, x: Tensor) -> Tensor:
        y = x.float()
        if self.centred:
            y = y - y.mean(-1, keepdim=True)
        variance = (x if self.fault == "squares_overflow" else y).square().mean(-1, keepdim=True)
        if self.fault == "sample_variance":
            variance = y.var(-1, keepdim=True)
        y = y * torch.rsqrt(variance + (1e-5 if self.fault == "norm_epsilon" else 1e-6))
        gain = self.weight.float()
        if self.offset and self.fault != "gain_offset":
            gain = gain + self.offset
        return (y * gain).to(x.dtype)


class Mlp(Part):
    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(WIDTH, 128), nn.Linear(128, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        y = self.up(x)
        return self.down(y * torch.sigmoid(1.702 * y) if self.fault == "quick_gelu" else functional.gelu(y))


class GatedMlp(Part):
    def __init__(self) -> None:
        super().__init__()
        self.gate_up, self.down = nn.Linear(WIDTH, 192, bias=False), nn.Linear(96, WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate, up = self.gate_up(x).chunk(2, -1)
        if self.fault == "gate_and_up":
            gate, up = up, gate
        return self.down(functional.silu(gate) * up)


class Layer(Part):
    def __init__(self, attention: nn.Module, mlp: nn.Module, norm: Callable[[], nn.Module] = Norm) -> None:
        super().__init__()
        self.norm1, self.attention, self.norm2, self.mlp = norm(), attention, norm(), mlp

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm1(x)
        x = (normed if self.fault == "residual_after_norm" else x) + self.attention(normed)
        return x + self.mlp(self.norm2(x))


class Stack(nn.Module):
    def __init__(self, stem: nn.Module, layer: Callable[[], nn.Module], head: nn.Module) -> None:
        super().__init__()
        self.stem, self.layers, self.head = stem, nn.ModuleList([layer(), layer()]), head

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)
