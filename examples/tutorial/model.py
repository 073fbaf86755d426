"""The reference: a feed-forward block. Running this file saves its weights and an input for the port."""

import torch
from torch import Tensor, nn


class Block(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, hidden)
        self.act = nn.GELU()
        self.down = nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.down(self.act(self.up(self.norm(x))))


torch.manual_seed(0)
model = Block(width=48, hidden=160)
x = torch.randn(21, 48)

if __name__ == "__main__":
    torch.cat([tensor.detach().flatten() for tensor in (x, *model.parameters())]).numpy().tofile("data.f32")
