"""Packing beside a memcpy of the int8 matrix, and the W2A8 product beside a read of its packed bytes, on one thread."""

import ctypes
from functools import partial

import numpy as np
from harness import best_seconds, entry_point

ROWS, COLUMNS = 2560, 6912
POINTER, SIZE = ctypes.c_void_p, ctypes.c_int64


def report(what: str, own: float, peer_name: str, peer: float, target: str) -> None:
    print(f"{what:<21} {own * 1e3:8.2f}   {peer_name:<7} {peer * 1e3:7.2f} {own / peer:6.2f}   {target}")


def main() -> None:
    pack = entry_point("benchmark_pack", ctypes.c_char_p, POINTER, SIZE, SIZE, POINTER)
    unpack = entry_point("benchmark_unpack", ctypes.c_char_p, POINTER, SIZE, SIZE, POINTER)
    multiply = entry_point("benchmark_w2a8", POINTER, SIZE, SIZE, POINTER, POINTER)
    # The peer searches for a byte that ternary codes never make, which is the C library's fastest way to read memory.
    memchr = ctypes.CDLL(None).memchr
    memchr.argtypes, memchr.restype = (POINTER, ctypes.c_int, ctypes.c_size_t), POINTER

    random = np.random.default_rng(0)
    weights = random.integers(-1, 2, (ROWS, COLUMNS), np.int8)
    copy, packed = np.zeros_like(weights), np.zeros(weights.size // 4, np.uint8)
    print(f"{ROWS} x {COLUMNS}                 ms   peer         ms  ratio   target")
    # The first layout has no kernel of its own, and stands for any layout that a user describes.
    for name, rounds, target in (("bitnet-hf", 3, "none"), ("bitnet-w2a8", 30, "3")):
        packing = partial(pack, name.encode(), weights.ctypes.data, ROWS, COLUMNS)
        unpacking = partial(unpack, name.encode(), packed.ctypes.data, ROWS, COLUMNS)
        copy.fill(0)
        packing(packed.ctypes.data)
        unpacking(copy.ctypes.data)
        if not np.array_equal(copy, weights):
            raise SystemExit(f"{name} does not give the weights back")
        memcpy = partial(ctypes.memmove, copy.ctypes.data, weights.ctypes.data, weights.size)
        pack_time, unpack_time, copy_time = best_seconds(
            partial(packing, None), partial(unpacking, None), memcpy, rounds=rounds
        )
        report(f"pack {name}", pack_time, "memcpy", copy_time, target)
        report(f"unpack {name}", unpack_time, "memcpy", copy_time, target)

    activations, sums = random.integers(-128, 128, COLUMNS, np.int8), np.zeros(ROWS, np.int32)
    product = partial(multiply, packed.ctypes.data, ROWS, COLUMNS, activations.ctypes.data)
    read = partial(memchr, packed.ctypes.data, 0, packed.size)
    product(sums.ctypes.data)
    if not np.array_equal(sums, weights @ activations.astype(np.int32)) or read() is not None:
        raise SystemExit("the product is wrong, or its peer stopped early")
    product_time, read_time = best_seconds(partial(product, None), read, rounds=200)
    report("matrix times vector", product_time, "memchr", read_time, "2")


if __name__ == "__main__":
    main()
