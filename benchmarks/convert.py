"""Array conversion from f32 beside PyTorch's, into memory that both have already touched, on one thread."""

import ctypes
from functools import partial

import torch
from harness import best_seconds, entry_point

FORMATS = {"f16": torch.float16, "bf16": torch.bfloat16, "e4m3": torch.float8_e4m3fn}


def main() -> None:
    convert = entry_point(
        "benchmark_convert", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int
    )
    torch.set_num_threads(1)
    print("values     format  ulpscope G/s  PyTorch G/s  ratio")
    for count in (1 << 17, 1 << 24):
        values = torch.randn(count)
        for name, dtype in FORMATS.items():
            ours, theirs = torch.zeros(count, dtype=dtype), torch.zeros(count, dtype=dtype)
            own_time, peer_time = best_seconds(
                partial(convert, values.data_ptr(), count, name.encode(), ours.data_ptr(), 1),
                partial(theirs.copy_, values),
                rounds=30,
            )
            if not torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8)):
                raise SystemExit(f"the {name} codes differ from PyTorch's")
            rates = f"{count / own_time / 1e9:12.2f} {count / peer_time / 1e9:12.2f}"
            print(f"{count:<10} {name:<7} {rates} {peer_time / own_time:6.2f}")


if __name__ == "__main__":
    main()
