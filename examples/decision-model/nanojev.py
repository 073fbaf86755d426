"""The NanoJev decision model: a Qwen3 backbone that reads each candidate answer, and heads that score them.

Parameters have the names that they have in the published checkpoint.
"""

from dataclasses import dataclass

import torch
from prepare import Question
from torch import Tensor, nn
from torch.nn import functional

SET_WIDTH = 128
SET_HEADS = 4


@dataclass(frozen=True)
class Sizes:
    """Named as in a Qwen3 config.json. The defaults are those of the small model."""

    hidden_size: int = 64
    intermediate_size: int = 192
    num_hidden_layers: int = 2
    num_attention_heads: int = 4
    num_key_value_heads: int = 2
    head_dim: int = 32
    vocab_size: int = 512
    rms_norm_eps: float = 1e-6
    rope_theta: float = 1e6


def rotary_tables(sizes: Sizes, length: int) -> tuple[Tensor, Tensor]:
    """Cosines and sines, each [length, head_dim]."""
    frequencies = sizes.rope_theta ** -(torch.arange(0, sizes.head_dim, 2) / sizes.head_dim)
    angles = torch.outer(torch.arange(length), frequencies).repeat(1, 2)
    return angles.cos(), angles.sin()


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Channel j turns with channel j + head_dim / 2."""
    first, second = x.chunk(2, dim=-1)
    return x * cos + torch.cat((-second, first), dim=-1) * sin


class Attention(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.head_dim = sizes.head_dim
        query_width = sizes.num_attention_heads * sizes.head_dim
        key_width = sizes.num_key_value_heads * sizes.head_dim
        self.q_proj = nn.Linear(sizes.hidden_size, query_width, bias=False)
        self.k_proj = nn.Linear(sizes.hidden_size, key_width, bias=False)
        self.v_proj = nn.Linear(sizes.hidden_size, key_width, bias=False)
        self.o_proj = nn.Linear(query_width, sizes.hidden_size, bias=False)
        self.q_norm = nn.RMSNorm(sizes.head_dim, sizes.rms_norm_eps)
        self.k_norm = nn.RMSNorm(sizes.head_dim, sizes.rms_norm_eps)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        q, k, v = (
            projection(x).unflatten(-1, (-1, self.head_dim)).transpose(1, 2)
            for projection in (self.q_proj, self.k_proj, self.v_proj)
        )
        q, k = rotate(self.q_norm(q), cos, sin), rotate(self.k_norm(k), cos, sin)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return self.o_proj(mixed.transpose(1, 2).flatten(2))


class GatedMlp(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(sizes.hidden_size, sizes.intermediate_size, bias=False)
        self.up_proj = nn.Linear(sizes.hidden_size, sizes.intermediate_size, bias=False)
        self.down_proj = nn.Linear(sizes.intermediate_size, sizes.hidden_size, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(functional.silu(self.gate_proj(x)) * self.up_proj(x))


class Layer(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.input_layernorm = nn.RMSNorm(sizes.hidden_size, sizes.rms_norm_eps)
        self.self_attn = Attention(sizes)
        self.post_attention_layernorm = nn.RMSNorm(sizes.hidden_size, sizes.rms_norm_eps)
        self.mlp = GatedMlp(sizes)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        x = x + self.self_attn(self.input_layernorm(x), cos, sin)
        return x + self.mlp(self.post_attention_layernorm(x))


class Backbone(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.embed_tokens = nn.Embedding(sizes.vocab_size, sizes.hidden_size)
        self.layers = nn.ModuleList(Layer(sizes) for _ in range(sizes.num_hidden_layers))
        self.norm = nn.RMSNorm(sizes.hidden_size, sizes.rms_norm_eps)

    def forward(self, ids: Tensor) -> Tensor:
        """Padding on the right needs no mask: attention is causal, so no real token sees it."""
        cos, sin = rotary_tables(self.sizes, ids.shape[1])
        x = self.embed_tokens(ids)
        for layer in self.layers:
            x = layer(x, cos, sin)
        return self.norm(x)


class DecisionModel(nn.Module):
    """The original, with real branches and no fixed sizes. The parity check takes its expected values from this."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.backbone = Backbone(sizes)
        self.norm = nn.LayerNorm(sizes.hidden_size)
        self.scalar = nn.Linear(sizes.hidden_size, 1)
        self.set_project = nn.Linear(sizes.hidden_size + 1, SET_WIDTH)
        self.set_attention = nn.MultiheadAttention(SET_WIDTH, SET_HEADS)
        self.set_output = nn.Linear(SET_WIDTH, 1)

    def embed(self, question: Question) -> Tensor:
        """The final hidden state at the last token of each path: [paths, hidden_size]."""
        paths = [torch.tensor(path) for path in question.paths]
        hidden = self.backbone(nn.utils.rnn.pad_sequence(paths, batch_first=True))
        return torch.stack([row[len(path) - 1] for row, path in zip(hidden, paths, strict=True)])

    def score(self, embeddings: Tensor, question: Question) -> Tensor:
        """A logit for each answer."""
        hidden = self.norm(embeddings)
        logits = self.scalar(hidden)[:, 0]
        if question.type == "boolean":
            return functional.pad(logits, (1, 0))
        if question.type == "score":
            return logits
        log_count = torch.full((len(hidden), 1), float(len(hidden))).log()
        members = self.set_project(torch.cat((hidden, log_count), dim=-1))
        mixed, _ = self.set_attention(members, members, members)
        return logits + self.set_output(torch.tanh(members + mixed))[:, 0]

    def forward(self, question: Question) -> Tensor:
        return self.score(self.embed(question), question)
