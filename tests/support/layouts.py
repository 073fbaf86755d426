"""Layouts in NumPy, written from their own documentation and with no use of ulpscope's descriptions."""

import numpy as np


def ternary(*shape, seed=0):
    return np.random.default_rng(seed).integers(-1, 2, shape).astype(np.int8)


def decode_w2a8(packed, rows, columns):
    """As the GPU kernel does it: each thread finds its word, and masks four weights out of it at a time."""
    data = packed.tobytes()
    weights = np.empty((rows, columns), np.int8)
    for row in range(rows):
        block, y = divmod(row, 16)
        for x in range(columns // 16):
            address = 4 * columns * block + 128 * (x // 2) + 64 * (y // 8) + 32 * (x % 2) + 4 * (y % 8)
            word = int.from_bytes(data[address : address + 4], "little")
            for g in range(4):
                codes = ((word >> 2 * g) & 0x03030303).to_bytes(4, "little")
                weights[row, 16 * x + 4 * g : 16 * x + 4 * g + 4] = [code - 2 for code in codes]
    return weights


def bit_stream(codes, bits):
    planes = (np.asarray(codes, np.int64).reshape(-1, 1) >> np.arange(bits)) & 1
    return np.packbits(planes.astype(np.uint8), bitorder="little")


def run_on(ulpscope, command, name, array, *options):
    """The result of `layout pack` or `layout unpack` on one array."""
    np.save(ulpscope.folder / "in.npy", array)
    ulpscope("layout", command, name, "in.npy", "-o", "out.npy", *options)
    return np.load(ulpscope.folder / "out.npy")


def describe(ulpscope, text, name="mine.toml"):
    (ulpscope.folder / name).write_text("version = 1\n" + text)
    return name


class RandomLayout:
    """Splits each axis into digits, swizzles some, reverses some, and stores them in a random order."""

    def __init__(self, seed, sizes=(2, 2, 3, 4, 4, 5, 8)):
        random = np.random.default_rng(seed)
        self.sizes = [1]
        while not 1000 <= np.prod(self.sizes) <= 40000:
            axes = [random.choice(sizes, random.integers(1, 4)) for _ in range(random.integers(1, 4))]
            self.sizes = [int(size) for axis in axes for size in axis]
        self.shape = tuple(int(np.prod(axis)) for axis in axes)
        self.order = random.permutation(len(self.sizes))
        self.reversed = random.random(len(self.sizes)) < 0.2
        binary = [i for i, size in enumerate(self.sizes) if size % 2 == 0]
        swizzle_count = random.integers(3) if len(binary) > 1 else 0
        self.swizzles = [random.choice(binary, 2, replace=False) for _ in range(swizzle_count)]

    def apply(self, plain):
        digits = list(np.indices(self.sizes).reshape(len(self.sizes), -1))
        for target, source in self.swizzles:
            digits[target] = digits[target] ^ digits[source] % self.sizes[target]
        placed = [self.sizes[i] - 1 - digits[i] if self.reversed[i] else digits[i] for i in self.order]
        stored = np.empty(plain.size, plain.dtype)
        stored[np.ravel_multi_index(placed, [self.sizes[i] for i in self.order])] = plain.ravel()
        return stored
