"""Bit patterns on which arithmetic units disagree: special values, ties, and the ends of each format's range."""

import zlib

import numpy as np

# Exponent and fraction bits.
FLOATS = {"e4m3": (4, 3), "e5m2": (5, 2), "f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
FLOATS["tf32"] = FLOATS["f32"]
# Where some integer or narrower format ends.
BOUNDARIES = np.array([0, -1, 1, 7, 8, 15, 16, 23, 31, 32, 53, 63, 64, 127, -6, -9, -14, -17, -24, -126, -133, -149])
# Every pair of 16 special values comes first.
SPECIAL_ROWS = 16 * 16


class Draws:
    """SplitMix64 of a seed, a call's number and the row, so that more rows leave the first ones as they are."""

    def __init__(self, seed, *shape):
        self.counter = np.arange(np.prod(shape), dtype=np.uint64).reshape(shape) + (zlib.crc32(seed.encode()) << 32)

    def bits(self):
        self.counter = self.counter + (1 << 24)
        z = self.counter * 0x9E3779B97F4A7C15
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
        z = (z ^ z >> 27) * 0x94D049BB133111EB
        return z ^ z >> 31

    def between(self, low, high):
        return low + (self.bits() >> 1).astype(np.int64) % (high - low + 1)

    def one_in(self, count):
        return self.between(1, count) == 1

    def one_of(self, items):
        return np.asarray(items)[self.between(0, len(items) - 1)]


def bias_of(kind):
    return 2 ** (FLOATS[kind][0] - 1) - 1


def width_of(kind):
    return 1 + sum(FLOATS[kind]) if kind in FLOATS else int(kind[1:])


def floats_near(kind, exponent, draws):
    """Finite codes with a fraction that often ends early, or is one step from one that does: those round as ties."""
    exponent_bits, fraction_bits = FLOATS[kind]
    field = exponent + bias_of(kind)
    cut = draws.between(0, fraction_bits).astype(np.uint64)
    fraction = draws.bits() >> 64 - fraction_bits
    fraction = np.where(draws.one_in(3), fraction, fraction >> cut << cut)
    subnormal = (fraction | 1 << fraction_bits) >> np.clip(1 - field, 0, 63).astype(np.uint64)
    top = 2**exponent_bits - 2
    code = np.where(field > 0, np.clip(field, 0, top).astype(np.uint64) << fraction_bits | fraction, subnormal)
    code = np.clip(code.astype(np.int64) + draws.one_of([0, 0, 0, 0, 1, -1]), 0, ((top + 1) << fraction_bits) - 1)
    return code.astype(np.uint64) | draws.bits() >> 63 << exponent_bits + fraction_bits


def specials(kind):
    sign = 1 << width_of(kind) - 1
    if kind not in FLOATS:
        values = [0, 1, 2, 7, 31, -1, -2, -7, sign, sign - 1, sign + 1, 0x80, 0xFF, 0x7FFF, 0x800000, 2 * sign // 3]
        return np.array([value % (2 * sign) for value in values], np.uint64)
    normal = 1 << FLOATS[kind][1]
    one, inf = bias_of(kind) * normal, sign - normal
    positive = [0, 1, normal, one - normal, one - 1, one, inf - 1, inf, inf | normal // 2 | 1]
    negative = [0, normal - 1, normal + 1, one, inf - 1, inf, inf | normal // 4 | 2]
    return np.array(positive + [sign | code for code in negative], np.uint64)


def scalar_operand(kind, place, count, seed, rows):
    """Operand `place` of `count`. Those with one seed tend to have like sizes in a row, so that they cancel."""
    row, shared, own = np.arange(rows), Draws(seed, rows), Draws(f"{seed} {place}", rows)
    if kind == "count":
        return np.where(own.one_in(8), own.one_of([255, 256, 257, 2**31, 2**32 - 1]), own.between(0, 70)).astype("u8")
    noise = own.bits() >> 64 - width_of(kind)
    if kind in FLOATS:
        exponent = np.where(own.one_in(3), own.one_of(BOUNDARIES), shared.one_of(BOUNDARIES))
        exponent = np.where(own.one_in(12), own.one_of([-bias_of(kind), bias_of(kind)]), exponent)
        if count > 1:
            exponent = np.where(shared.one_in(2), own.between(-3, 3), exponent)
        codes = floats_near(kind, exponent + own.one_of([0, 0, -1, 1]), own)
    else:
        short = own.bits().astype(np.int64) >> own.between(64 - width_of(kind), 63)
        cut = own.between(0, width_of(kind) - 1) * own.between(0, 1)
        codes = (short >> cut << cut).astype(np.uint64) & 2 ** width_of(kind) - 1
    codes = np.select([own.one_in(6), own.one_in(16)], [noise, own.one_of(specials(kind))], codes)
    index = [row % 16, row // 16 % 16, own.between(0, 15)][min(place, 2)]
    return np.where(row < (16 if count == 1 else SPECIAL_ROWS), specials(kind)[index], codes)


def operand(kind, place, count, rows):
    """`kind` is a format, i8 to i64, or `count` for a shift. `f16x2` packs two. A leading `~` asks for plain values."""
    name, _, lanes = kind.removeprefix("~").partition("x")
    packed = np.zeros(rows, np.uint64)
    for lane in range(int(lanes or 1)):
        if kind.startswith("~"):
            own = Draws(f"{kind} {place} {lane}", rows)
            codes = floats_near(name, own.between(-4, 2), own) if name in FLOATS else own.bits() >> 64 - width_of(name)
        else:
            codes = np.roll(scalar_operand(name, place, count, f"{name} {lane}", rows), 37 * lane)
        packed |= codes << (lane and lane * width_of(name))
    return packed
