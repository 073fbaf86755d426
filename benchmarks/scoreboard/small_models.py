"""Two small networks with random weights, for the faults that none of the trained models can have."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import wrap_torch_function

VOCABULARY = 200
WIDTH = 64
HEADS = 4
KEY_HEADS = 2
HIDDEN = 176
WINDOW = 12
SOFT_CAP = 15.0


def rotary_angles(positions: Tensor, width: int, base: float) -> Tensor:
    frequencies = base ** -(torch.arange(0, width, 2, dtype=torch.float32) / width)
    return positions[:, None].float() * frequencies


def rotate_halves(x: Tensor, angles: Tensor) -> Tensor:
    angles = torch.cat((angles, angles), -1)
    half = x.shape[-1] // 2
    return x * angles.cos().to(x.dtype) + torch.cat((-x[..., half:], x[..., :half]), -1) * angles.sin().to(x.dtype)


def _rotary(query: Tensor, key: Tensor, positions: Tensor, base: float) -> tuple[Tensor, Tensor]:
    angles = rotary_angles(positions, int(query.shape[-1]), base)
    return rotate_halves(query, angles), rotate_halves(key, angles)


# Wrapped so that it can be intercepted like one of PyTorch's own functions.
rotary = wrap_torch_function(lambda query, key, positions, base: (query, key))(_rotary)


class ScaledEmbedding(nn.Embedding):
    def forward(self, input_ids: Tensor) -> Tensor:
        return super().forward(input_ids) * WIDTH**0.5


class RmsNorm(nn.Module):
    def __init__(self, fused: bool) -> None:
        super().__init__()
        self.fused = fused
        self.weight = nn.Parameter(1 + 0.2 * torch.randn(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        if self.fused:
            return functional.rms_norm(x, (WIDTH,), self.weight, 1e-6)
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        return self.weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


class Attention(nn.Module):
    def __init__(self, fused: bool) -> None:
        super().__init__()
        self.fused = fused
        self.q_proj = nn.Linear(WIDTH, WIDTH, bias=False)
        self.k_proj = nn.Linear(WIDTH, WIDTH // HEADS * KEY_HEADS, bias=False)
        self.v_proj = nn.Linear(WIDTH, WIDTH // HEADS * KEY_HEADS, bias=False)
        self.o_proj = nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, x: Tensor, positions: Tensor, visible: Tensor) -> Tensor:
        batch, length, _ = x.shape
        query, key, value = (
            project(x).view(batch, length, -1, WIDTH // HEADS).transpose(1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        query, key = rotary(query, key, positions, 10000.0)
        if self.fused:
            mixed = functional.scaled_dot_product_attention(query, key, value, visible, enable_gqa=True)
        else:
            key, value = (
                shared[:, :, None].expand(-1, -1, HEADS // KEY_HEADS, -1, -1).flatten(1, 2) for shared in (key, value)
            )
            scores = query @ key.transpose(2, 3) * (WIDTH // HEADS) ** -0.5
            mixed = scores.masked_fill(~visible, -torch.inf).softmax(-1) @ value
        return self.o_proj(mixed.transpose(1, 2).reshape(batch, length, WIDTH))


class DecoderLayer(nn.Module):
    def __init__(self, fused: bool) -> None:
        super().__init__()
        self.attention_norm = RmsNorm(fused)
        self.attention = Attention(fused)
        self.mlp_norm = RmsNorm(fused)
        self.gate_proj = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.activation = nn.SiLU()
        self.up_proj = nn.Linear(WIDTH, HIDDEN, bias=False)
        self.down_proj = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x: Tensor, positions: Tensor, visible: Tensor) -> Tensor:
        x = x + self.attention(self.attention_norm(x), positions, visible)
        normed = self.mlp_norm(x)
        return x + self.down_proj(self.activation(self.gate_proj(normed)) * self.up_proj(normed))


class Decoder(nn.Module):
    """Like Llama, with grouped heads and a sliding window, and Gemma's scaled embedding and soft cap."""

    def __init__(self, fused: bool) -> None:
        super().__init__()
        self.embedding = ScaledEmbedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(DecoderLayer(fused) for _ in range(3))
        self.norm = RmsNorm(fused)
        self.head = nn.Linear(WIDTH, VOCABULARY, bias=False)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=module.weight.shape[1] ** -0.5)
        # Trained models are confident, so their log-probabilities span a wide range.
        nn.init.normal_(self.head.weight, std=5 * WIDTH**-0.5)

    def forward(self, input_ids: Tensor, positions: Tensor) -> Tensor:
        distance = positions[:, None] - positions
        visible = (distance >= 0) & (distance < WINDOW)
        x = self.embedding(input_ids)
        for layer in self.layers:
            x = layer(x, positions, visible)
        return functional.log_softmax(torch.tanh(self.head(self.norm(x)) / SOFT_CAP) * SOFT_CAP, -1)


class ConvBlock(nn.Module):
    def __init__(self, channels_in: int, channels_out: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels_in, channels_out, 3, padding=1, padding_mode="reflect")
        self.norm = nn.GroupNorm(4, channels_out)
        self.activation = nn.SiLU()
        nn.init.normal_(self.norm.weight, 1, 0.2)
        nn.init.normal_(self.norm.bias, 0, 0.2)

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(x)))


class UNet(nn.Module):
    """Two levels, with group norm, reflect padding, average pooling and resizing in both directions."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(ConvBlock(*channels) for channels in [(3, 16), (19, 32), (32, 16), (32, 16)])
        self.pool = nn.AvgPool2d(3, stride=2, padding=1, count_include_pad=False)
        self.shrink = nn.Upsample(scale_factor=0.5, mode="bilinear")
        self.grow = nn.Upsample(scale_factor=2.0, mode="bicubic")
        self.head = nn.Conv2d(16, 3, 1)

    def forward(self, image: Tensor) -> Tensor:
        fine = self.blocks[0](image)
        coarse = self.blocks[2](self.blocks[1](torch.cat((self.pool(fine), self.shrink(image)), 1)))
        return self.head(self.blocks[3](torch.cat((fine, self.grow(coarse)), 1)))
