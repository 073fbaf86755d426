"""A softmax in Triton, run with no GPU and judged with no tolerance."""

import torch
import triton
import triton.language as tl
import ulpscope


@triton.jit
def softmax_rows(x, y, row_stride, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    values = tl.load(x + tl.program_id(0) * row_stride + column, column < columns, other=-float("inf")).to(tl.float32)
    powers = tl.exp(values - tl.max(values))
    tl.store(y + tl.program_id(0) * columns + column, powers / tl.sum(powers), column < columns)


def softmax(x: torch.Tensor) -> torch.Tensor:
    x = x if x.stride(1) == 1 else x.contiguous()
    y = torch.empty(x.shape, dtype=x.dtype)
    softmax_rows[(len(x),)](x, y, x.stride(0), x.shape[1], triton.next_power_of_2(x.shape[1]))
    return y


if __name__ == "__main__":
    scores = torch.randn(32, 1000).half()
    with ulpscope.triton.on_cpu(unit="hopper"):
        result = softmax(scores)
    print(ulpscope.check(lambda x: x.softmax(-1), result, scores, precision="f16").verdict)
