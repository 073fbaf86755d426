"""Array conversion from f32 beside PyTorch's, into memory that both have already touched, on one thread."""

import ctypes
import time
from functools import partial

import torch
from harness import best_seconds, entry_point

FORMATS = {"f16": torch.float16, "bf16": torch.bfloat16, "e4m3": torch.float8_e4m3fn}


def compare() -> bool:
    """Prints the rates, and says whether the codes were PyTorch's."""
    convert = entry_point("benchmark_convert", ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)
    parse_format = entry_point("benchmark_parse_format", ctypes.c_char_p, ctypes.POINTER(ctypes.c_int))
    torch.set_num_threads(1)
    print("values     format  ulpscope G/s  PyTorch G/s  ratio")
    for count in (1 << 17, 1 << 24):
        values = torch.randn(count)
        for name, dtype in FORMATS.items():
            target = ctypes.c_int()
            parse_format(name.encode(), target)
            # Both sides write to one array, since the cache placement of its pages affects the time as much as the code
            # does.
            codes = torch.zeros(count, dtype=dtype)
            peer_time, own_time = best_seconds(
                partial(codes.copy_, values),
                partial(convert, values.data_ptr(), count, target, codes.data_ptr()),
                rounds=(1 << 25) // count + 20,
                clock=time.thread_time,
            )
            convert(values.data_ptr(), count, target, codes.zero_().data_ptr())
            if not torch.equal(codes.view(torch.uint8), values.to(dtype).view(torch.uint8)):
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
