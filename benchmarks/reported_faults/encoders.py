"""Encoders of text, images and audio, and the residual blocks of a diffusion model."""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from .layers import HEAD_SIZE, HEADS, TOKENS, WIDTH, Layer, Mlp, Norm, Part, Stack, join_heads, split_heads


class Attention(Part):
    def __init__(self, alibi: bool) -> None:
        super().__init__()
        self.alibi, self.qkv, self.out = alibi, nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        fused = split_heads(self.qkv(x))
        q, k, v = (fused[:, i::3] for i in range(3)) if self.fault == "qkv_layout" else fused.chunk(3, 1)
        scores = q @ k.mT * HEAD_SIZE**-0.5
        positions = torch.arange(x.shape[1])
        if self.alibi:
            heads = torch.arange(HEADS) + (0 if self.fault == "alibi_slopes" else 1)
            slopes = 2.0 ** (-8.0 * heads / HEADS)
            scores = scores - (slopes[:, None, None] * (positions[:, None] - positions).abs()).to(x.dtype)
        if self.fault == "causal_encoder":
            scores = scores.masked_fill(positions[:, None] < positions, -torch.inf)
        y = join_heads(scores.softmax(-1) @ v)
        if self.fault == "square_weight":
            return functional.linear(y, self.out.weight.T, self.out.bias)
        return self.out(y)


class TextStem(Part):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(100, WIDTH), nn.Embedding(TOKENS + 2, WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        first = 0 if self.fault == "position_offset" else 2
        return self.words(tokens) + self.positions(torch.arange(first, first + tokens.shape[1]))


class ImageStem(Part):
    def __init__(self) -> None:
        super().__init__()
        self.conv, self.patches = nn.Conv2d(3, 16, 3, stride=2), nn.Conv2d(16, WIDTH, 2, stride=2)

    def forward(self, image: Tensor) -> Tensor:
        x = functional.pad(image, (1, 1, 1, 1) if self.fault == "same_padding" else (0, 1, 0, 1))
        return self.patches(functional.relu(self.conv(x))).flatten(2).mT


class AudioStem(Part):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv1d(20, WIDTH, 3, stride=2)

    def forward(self, features: Tensor) -> Tensor:
        padded = functional.pad(features, (1, 1), "constant" if self.fault == "reflect_padding" else "reflect")
        x = functional.gelu(self.conv(padded)).mT
        rates = torch.exp(-math.log(1e4) * torch.arange(WIDTH // 2) / (WIDTH // 2 - 1))
        angles = torch.arange(x.shape[1])[:, None] * rates
        waves = [angles.sin(), angles.cos()]
        table = torch.stack(waves, -1).flatten(1) if self.fault == "sinusoid_layout" else torch.cat(waves, -1)
        return x + table.to(x.dtype)


class ResidualBlock(Part):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.conv = nn.GroupNorm(8, WIDTH), nn.Conv2d(WIDTH, WIDTH, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        y = functional.group_norm(x, 32 if self.fault == "group_count" else 8, self.norm.weight, self.norm.bias)
        return x + self.conv(functional.silu(y))


class Upsample(Part):
    def forward(self, x: Tensor) -> Tensor:
        return functional.interpolate(x, scale_factor=2, mode="bilinear", align_corners=self.fault == "align_corners")


def _encoder(stem: nn.Module, alibi: bool = False) -> nn.Module:
    norm = partial(Norm, centred=True)
    return Stack(stem, lambda: Layer(Attention(alibi), Mlp(), norm), norm())


def text(*, alibi: bool = False) -> tuple[nn.Module, Tensor]:
    return _encoder(TextStem(), alibi), torch.randint(100, (1, TOKENS))


def vision() -> tuple[nn.Module, Tensor]:
    return _encoder(ImageStem()), torch.randn(1, 3, 24, 24)


def audio() -> tuple[nn.Module, Tensor]:
    return _encoder(AudioStem()), torch.randn(1, 20, 2 * TOKENS)


def diffusion() -> tuple[nn.Module, Tensor]:
    return Stack(nn.Conv2d(4, WIDTH, 3, padding=1), ResidualBlock, Upsample()), torch.randn(1, 4, 6, 6)
