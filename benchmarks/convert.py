"""Array conversion from f32 beside PyTorch's, into memory that both have already touched, on one thread."""

import ctypes
import time
from functools import partial

import torch
from harness import best_seconds, entry_point

FORMATS = {"f16": torch.float16, "bf16": torch.bfloat16, "e4m3": torch.float8_e4m3fn}


def compare() -> bool:
    """Prints the rates, and says whether the codes were PyTorch's."""
    convert = entry_point("benchmark_convert", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_void_p)
    torch.set_num_threads(1)
    print("values     format  ulpscope G/s  PyTorch G/s  ratio")
    for count in (1 << 17, 1 << 24):
        values = torch.randn(count)
        for name, dtype in FORMATS.items():
            ours, theirs = torch.zeros(count, dtype=dtype), torch.zeros(count, dtype=dtype)
            own_time, peer_time = best_seconds(
                partial(convert, values.data_ptr(), count, name.encode(), ours.data_ptr()),
                partial(theirs.copy_, values),
                rounds=30,
                clock=time.thread_time,
            )
            if not torch.equal(ours.view(torch.uint8), theirs.view(torch.uint8)):
                print(f"the {name} codes differ from PyTorch's")
                return False
            rates = f"{count / own_time / 1e9:12.2f} {count / peer_time / 1e9:12.2f}"
            print(f"{count:<10} {name:<7} {rates} {peer_time / own_time:6.2f}")
    return True


def main() -> None:
    callback = ctypes.CFUNCTYPE(None)
    # An exception cannot leave a callback, so a failure shows as a missing True.
    agreed: list[bool] = []
    entry_point("benchmark_with_threads", ctypes.c_int, callback)(1, callback(lambda: agreed.append(compare())))
    if agreed != [True]:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
