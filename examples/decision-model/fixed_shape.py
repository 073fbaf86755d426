"""The model as Core ML needs it: two graphs of fixed shapes, with masks and blends in place of branches."""

import torch
from nanojev import SET_HEADS, SET_WIDTH, Attention, DecisionModel, rotary_tables, rotate
from torch import Tensor, nn
from torch.nn import functional

# Two of these add up to a number that fp16 still holds. The usual -3.4e38 would become infinite.
MASKED = -1e4


def attend(q: Tensor, k: Tensor, v: Tensor, head_dim: int, mask: Tensor) -> Tensor:
    return torch.softmax(q @ k.transpose(-1, -2) * head_dim**-0.5 + mask, dim=-1) @ v


class Encoder(nn.Module):
    """From a token path in each row to the final hidden state at its last token. Unused rows give zeros."""

    def __init__(self, model: DecisionModel, length: int, candidates: int) -> None:
        super().__init__()
        self.backbone = model.backbone
        self.sizes = model.backbone.sizes
        self.grid = (candidates, length)
        cos, sin = rotary_tables(self.sizes, length)
        self.register_buffer("cos", cos)
        self.register_buffer("sin", sin)
        self.register_buffer("causal_mask", torch.full((length, length), MASKED).triu(1))

    def stream_norm(self, norm: nn.RMSNorm, x: Tensor) -> Tensor:
        """x beside -x has mean 0, so its layer norm is the RMS norm, and no square is ever stored in fp16."""
        width = self.sizes.hidden_size
        return functional.layer_norm(torch.cat((x, -x), dim=-1), (2 * width,), eps=norm.eps)[..., :width] * norm.weight

    def head_norm(self, norm: nn.RMSNorm, x: Tensor) -> Tensor:
        """The literal form, as upstream has it. In fp16 it overflows from |x| = 256."""
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + norm.eps) * norm.weight

    def attention(self, weights: Attention, x: Tensor, mask: Tensor) -> Tensor:
        rows, length = self.grid
        width = self.sizes.head_dim
        q, k, v = (
            projection(x).reshape(rows, length, -1, width).transpose(1, 2)
            for projection in (weights.q_proj, weights.k_proj, weights.v_proj)
        )
        q = rotate(self.head_norm(weights.q_norm, q), self.cos, self.sin)
        k = rotate(self.head_norm(weights.k_norm, k), self.cos, self.sin)
        group = self.sizes.num_attention_heads // self.sizes.num_key_value_heads
        k, v = (y.unsqueeze(2).repeat(1, 1, group, 1, 1).reshape(rows, -1, length, width) for y in (k, v))
        return weights.o_proj(attend(q, k, v, width, mask).transpose(1, 2).reshape(rows, length, -1))

    def forward(self, input_ids: Tensor, attention_mask: Tensor, eos_map: Tensor) -> Tensor:
        rows, length = self.grid
        mask = self.causal_mask + (1 - attention_mask.float().reshape(rows, 1, 1, length)) * MASKED
        x = self.backbone.embed_tokens(input_ids)
        for layer in self.backbone.layers:
            x = x + self.attention(layer.self_attn, self.stream_norm(layer.input_layernorm, x), mask)
            x = x + layer.mlp(self.stream_norm(layer.post_attention_layernorm, x))
        return (eos_map @ self.stream_norm(self.backbone.norm, x)).reshape(1, rows, -1)


class Heads(nn.Module):
    """From the embeddings to logits and probabilities. Every branch is computed, and the flags choose among them."""

    def __init__(self, model: DecisionModel, candidates: int) -> None:
        super().__init__()
        self.norm, self.scalar = model.norm, model.scalar
        self.set_project, self.set_attention, self.set_output = model.set_project, model.set_attention, model.set_output
        self.candidates = candidates
        slots = torch.arange(candidates)[None]
        self.register_buffer("true_slot", (slots == 1).float())
        self.register_buffer("boolean_slots", (slots < 2).float())

    def set_head(self, hidden: Tensor, candidate_mask: Tensor) -> Tensor:
        count = self.candidates
        width = SET_WIDTH // SET_HEADS
        log_count = candidate_mask.sum(-1).clamp(min=1).log().reshape(1, 1, 1).repeat(1, count, 1)
        members = self.set_project(torch.cat((hidden, log_count), dim=-1))
        packed = functional.linear(members, self.set_attention.in_proj_weight, self.set_attention.in_proj_bias)
        q, k, v = (part.reshape(1, count, SET_HEADS, width).transpose(1, 2) for part in packed.chunk(3, dim=-1))
        mixed = attend(q, k, v, width, (1 - candidate_mask.reshape(1, 1, 1, count)) * MASKED)
        mixed = self.set_attention.out_proj(mixed.transpose(1, 2).reshape(1, count, SET_WIDTH))
        return self.set_output(torch.tanh(members + mixed)).squeeze(-1)

    def forward(
        self, embeddings: Tensor, candidate_mask: Tensor, use_set_head: Tensor, is_boolean: Tensor
    ) -> tuple[Tensor, Tensor]:
        hidden = self.norm(embeddings)
        alone = self.scalar(hidden).squeeze(-1)
        together = alone + use_set_head * self.set_head(hidden, candidate_mask)
        scores = (1 - is_boolean) * together + is_boolean * (alone[:, :1] * self.true_slot)
        is_answer = (1 - is_boolean) * candidate_mask + is_boolean * self.boolean_slots
        logits = scores * is_answer + (1 - is_answer) * MASKED
        return logits, torch.softmax(logits, dim=-1)
