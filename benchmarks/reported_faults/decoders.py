"""Decoders with rotary positions, grouped queries, experts and quantised weights."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from .layers import HEAD_SIZE, TOKENS, WIDTH, GatedMlp, Layer, Norm, Part, Stack, join_heads, split_heads

VOCABULARY = 100
PROMPT = 24


class Attention(Part):
    """Four query heads share two key heads. The tokens after the first `PROMPT` stand for decoding steps."""

    def __init__(self, rotated: int, window: int, cap: float, key_norm: bool) -> None:
        super().__init__()
        self.rotated, self.window, self.cap = rotated, window, cap
        self.q, self.k, self.v = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH // 2), nn.Linear(WIDTH, WIDTH // 2)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)
        self.q_norm, self.k_norm = (Norm(HEAD_SIZE) if key_norm else nn.Identity() for _ in range(2))

    def rotate(self, x: Tensor) -> Tensor:
        size = HEAD_SIZE if self.fault == "partial_rotary" else self.rotated
        base = 1e4 if self.fault == "rotary_base" else 1e6
        positions = torch.arange(x.shape[2]).float()
        if self.fault == "decode_position":
            positions[PROMPT:] -= PROMPT
        angles = positions[:, None] * base ** (-torch.arange(0, size, 2).float() / size)
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        if self.fault == "rotary_pairs":
            a, b = x[..., 0::2], x[..., 1::2]
            return torch.stack([a * cos - b * sin, b * cos + a * sin], -1).flatten(-2)
        a, b = x[..., :size].chunk(2, -1)
        rest = [x[..., size:]] if size < HEAD_SIZE else []
        return torch.cat([a * cos - b * sin, b * cos + a * sin, *rest], -1)

    def allowed(self, count: int) -> Tensor:
        positions = torch.arange(count)
        distance = positions[:, None] - positions
        allowed = distance >= 0
        if self.window:
            allowed = allowed & (distance < self.window + (self.fault == "window_length"))
        if self.fault == "chunk_mask":
            allowed[PROMPT:] = distance[: count - PROMPT] >= 0
        return allowed

    def forward(self, x: Tensor) -> Tensor:
        if self.fault == "qkv_bias":
            q, k, v = (split_heads(functional.linear(x, p.weight)) for p in (self.q, self.k, self.v))
        else:
            q, k, v = (split_heads(p(x)) for p in (self.q, self.k, self.v))
        if self.fault == "norm_after_rotary":
            q, k = self.q_norm(self.rotate(q)), self.k_norm(self.rotate(k))
        else:
            q, k = self.rotate(self.q_norm(q)), self.rotate(self.k_norm(k))
        if self.fault == "fp8_cache":
            k, v = (t.to(torch.float8_e5m2).to(x.dtype) for t in (k, v))
        k, v = (t.repeat(1, 2, 1, 1) if self.fault == "key_heads" else t.repeat_interleave(2, 1) for t in (k, v))
        scores = q @ k.mT * (WIDTH if self.fault == "score_scale" else HEAD_SIZE) ** -0.5
        if self.cap and self.fault != "score_cap":
            scores = self.cap * torch.tanh(scores / self.cap)
        scores = scores.masked_fill(~self.allowed(x.shape[1]), -torch.inf)
        return self.out(join_heads(scores.float().softmax(-1).to(x.dtype) @ v))


class Experts(Part):
    """Two of four routed experts, and a shared expert behind a gate of its own."""

    def __init__(self) -> None:
        super().__init__()
        self.router, self.shared_gate = nn.Linear(WIDTH, 4, bias=False), nn.Linear(WIDTH, 1, bias=False)
        self.experts, self.shared = nn.ModuleList(GatedMlp() for _ in range(4)), GatedMlp()

    def forward(self, x: Tensor) -> Tensor:
        logits = self.router(x)
        scores = logits.softmax(-1) if self.fault == "router_softmax" else logits.sigmoid()
        top, chosen = scores.topk(2, -1)
        weights = torch.zeros_like(scores).scatter(-1, chosen, top / top.sum(-1, keepdim=True))
        y = self.shared(x)
        if self.fault != "shared_expert_gate":
            y = y * self.shared_gate(x).sigmoid()
        for index, expert in enumerate(self.experts):
            y = y + weights[..., index : index + 1] * expert(x)
        return y


class QuantisedMlp(Part):
    """The down projection has 4-bit codes, with a scale and a zero point for each group of 32 inputs."""

    def __init__(self) -> None:
        super().__init__()
        self.up = nn.Linear(WIDTH, 128)
        self.scales = nn.Parameter(0.01 + 0.02 * torch.rand(WIDTH, 4))
        self.register_buffer("codes", torch.randint(0, 16, (WIDTH, 128)).to(torch.int8))
        self.register_buffer("zeros", torch.randint(6, 10, (WIDTH, 4)).to(torch.int8))

    def forward(self, x: Tensor) -> Tensor:
        zeros = self.zeros - 1 if self.fault == "zero_point" else self.zeros
        scales = self.scales.reshape(4, WIDTH).T if self.fault == "scale_layout" else self.scales
        weight = (self.codes.to(x.dtype).view(WIDTH, 4, 32) - zeros.to(x.dtype)[..., None]) * scales[..., None]
        return functional.linear(functional.silu(self.up(x)), weight.flatten(1))


class Embedding(Part):
    def __init__(self, size: float, scaled: bool) -> None:
        super().__init__()
        self.table, self.scaled = nn.Parameter(size * torch.randn(VOCABULARY, WIDTH)), scaled

    def forward(self, tokens: Tensor) -> Tensor:
        x = functional.embedding(tokens, self.table)
        return x * WIDTH**0.5 if self.scaled and self.fault != "embedding_scale" else x


class Head(Part):
    def __init__(self, norm: nn.Module) -> None:
        super().__init__()
        self.norm, self.logits = norm, nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.logits(x if self.fault == "final_norm" else self.norm(x))


def decoder(
    *,
    mlp: Callable[[], nn.Module] = GatedMlp,
    rotated: int = HEAD_SIZE,
    window: int = 0,
    key_norm: bool = False,
    gemma: bool = False,
    embedding_size: float = 1.0,
) -> tuple[nn.Module, Tensor]:
    """Returns a model and its input. `gemma` scales the embedding, caps the scores and stores gains minus one."""

    def norm() -> nn.Module:
        return Norm(offset=float(gemma))

    def layer() -> nn.Module:
        return Layer(Attention(rotated, window, 20.0 * gemma, key_norm), mlp(), norm)

    model = Stack(Embedding(embedding_size, gemma), layer, Head(norm()))
    return model, torch.randint(VOCABULARY, (1, TOKENS))
