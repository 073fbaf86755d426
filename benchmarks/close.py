"""`ulpscope.assert_close` beside PyTorch's, on two tensors of 256 MiB each, with each side's default threads."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import ulpscope
from harness import best_seconds

BYTES = 256 << 20
COLUMNS = 4096


def extra_bytes(call: Callable[[], object]) -> int:
    """Returns how far the process's resident memory rises during the call."""

    def peak() -> int:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024

    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = peak()
    call()
    return peak() - before


def compare(title: str, actual: torch.Tensor, expected: torch.Tensor, *, is_close: bool = True) -> None:
    def call(assert_close: Callable[..., None]) -> None:
        try:
            assert_close(actual, expected)
        except AssertionError:
            if is_close:
                raise
        else:
            if not is_close:
                raise SystemExit(f"{title}: {assert_close.__module__} passes tensors that differ")

    own, peer = partial(call, ulpscope.assert_close), partial(call, torch.testing.assert_close)
    own_time, peer_time = best_seconds(own, peer, rounds=3, pause=0.2)
    times = f"{own_time * 1e3:11.0f} {peer_time * 1e3:10.0f} {peer_time / own_time:6.1f}"
    print(f"{title:<22} {times} {extra_bytes(own) / 2**20:12.0f} {extra_bytes(peer) / 2**20:11.0f}", flush=True)


def close_pair(dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """Every element is one step from its partner, so no test of equal bytes can settle it."""
    expected = torch.randn(BYTES // dtype.itemsize // COLUMNS, COLUMNS, dtype=dtype)
    integers = getattr(torch, f"int{8 * dtype.itemsize}")
    return (expected.view(integers) + 1).view(dtype), expected


def main() -> None:
    torch.manual_seed(0)
    print(f"{'':<22} ulpscope ms PyTorch ms  ratio ulpscope MiB PyTorch MiB")
    for name, dtype in {"f64": torch.float64, "bf16": torch.bfloat16, "f16": torch.float16}.items():
        compare(name, *close_pair(dtype))
    actual, expected = close_pair(torch.float32)
    compare("f32", actual, expected)
    compare("f32, both transposed", actual.T, expected.T)
    actual[-1] = 0
    compare("f32, one row wrong", actual, expected, is_close=False)
    compare("f32, all wrong", expected * 1.25, expected, is_close=False)


if __name__ == "__main__":
    main()
