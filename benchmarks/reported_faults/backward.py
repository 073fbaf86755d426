"""A model whose faults leave the forward pass right and change only the gradients."""

import torch
from torch import Tensor, nn

from .layers import HEAD_SIZE, TOKENS, WIDTH, Layer, Part, Stack, join_heads, split_heads


def with_gradient_of(value: Tensor, surrogate: Tensor) -> Tensor:
    """Has exactly the value of `value`, and sends its gradient back through `surrogate`."""
    return value.detach() + (surrogate - surrogate.detach())


class Norm(Part):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(1 + 0.25 * torch.randn(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        mean = x.mean(-1, keepdim=True)
        x = x - (mean.detach() if self.fault == "backward_mean" else mean)
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-5) * self.weight


class Attention(Part):
    def __init__(self) -> None:
        super().__init__()
        self.q, self.out = nn.Linear(WIDTH, WIDTH, bias=False), nn.Linear(WIDTH, WIDTH, bias=False)
        self.k, self.v = nn.Linear(WIDTH, WIDTH // 2, bias=False), nn.Linear(WIDTH, WIDTH // 2, bias=False)

    def share(self, x: Tensor) -> Tensor:
        if self.fault == "backward_key_heads":
            return torch.stack([x, x.detach()], 2).flatten(1, 2)
        return x.repeat_interleave(2, 1)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (split_heads(p(x)) for p in (self.q, self.k, self.v))
        products = q @ self.share(k).mT
        scores = products * HEAD_SIZE**-0.5
        if self.fault == "backward_scale":
            scores = with_gradient_of(scores, products)
        capped = 20 * torch.tanh(scores / 20)
        if self.fault == "backward_cap":
            capped = with_gradient_of(capped, scores)
        positions = torch.arange(x.shape[1])
        weights = capped.masked_fill(positions[:, None] < positions, -torch.inf).softmax(-1)
        return self.out(join_heads(weights @ self.share(v)))


class Mlp(Part):
    def __init__(self) -> None:
        super().__init__()
        self.gate, self.up, self.down = nn.Linear(WIDTH, 96), nn.Linear(WIDTH, 96), nn.Linear(96, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        gate = self.gate(x)
        active = nn.functional.silu(gate)
        if self.fault == "backward_silu":
            active = with_gradient_of(active, gate * gate.sigmoid().detach())
        return self.down(active * self.up(x))


def training() -> tuple[nn.Module, Tensor]:
    model = Stack(nn.Linear(16, WIDTH), lambda: Layer(Attention(), Mlp(), Norm), nn.Linear(WIDTH, 32))
    return model, torch.randn(1, TOKENS, 16)
