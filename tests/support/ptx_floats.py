"""PTX's floating-point instructions for one thread, from the text of the PTX ISA and in exact fractions.

A function takes an instruction's modifiers and its sources' codes. None is a result that the ISA leaves open.
"""

import math
import operator
from fractions import Fraction

from support.edge_operands import FLOATS, bias_of, width_of

NAN = math.nan


def value_of(code, kind):
    exponent_bits, fraction_bits = FLOATS[kind]
    field, fraction = divmod(code % 2 ** (width_of(kind) - 1), 2**fraction_bits)
    if kind == "e4m3" and (field, fraction) == (15, 7):
        return NAN
    if kind != "e4m3" and field == 2**exponent_bits - 1:
        size = NAN if fraction else math.inf
    else:
        size = math.ldexp(fraction + (field > 0) * 2**fraction_bits, max(field, 1) - bias_of(kind) - fraction_bits)
    return -size if code >> width_of(kind) - 1 & 1 else size


def is_negative(value):
    return value < 0 or (value == 0 and math.copysign(1, value) < 0)


def whole(value, mode):
    nearest_away = lambda x: int(math.copysign(math.floor(abs(x) + Fraction(1, 2)), x))  # noqa: E731
    return {"rn": round, "rna": nearest_away, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}[mode](value)


def code_of(value, kind, mode="rn", saturates=False):
    """Rounds a float or a fraction. A NaN gets all ones."""
    sign, unused = 1 << width_of(kind) - 1, 13 * (kind == "tf32")
    fraction_bits = FLOATS[kind][1] - unused
    if value != value:
        return sign - 1
    infinity = 0x7F if kind == "e4m3" else 2 ** FLOATS[kind][0] - 1 << fraction_bits
    if value in (math.inf, -math.inf):
        code = infinity - saturates
    else:
        exact = Fraction(value)
        exponent = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
        exponent -= abs(exact) < Fraction(2) ** exponent
        exponent = max(exponent, 1 - bias_of(kind)) if exact else 1 - bias_of(kind)
        steps = abs(whole(exact / Fraction(2) ** (exponent - fraction_bits), mode))
        stops_short = saturates or mode in ("rz", "rm" if exact > 0 else "rp")
        code = min((exponent + bias_of(kind) - 1 << fraction_bits) + steps, infinity - stops_short)
    return code << unused | sign * is_negative(value)


def is_subnormal(value, kind):
    return 0 < abs(value) < math.ldexp(1, 1 - bias_of(kind))


def source(code, kind, flushes):
    value = value_of(code, kind)
    return value * 0 if flushes and is_subnormal(value, kind) else value


def mode_in(words):
    return next((word.removesuffix("i") for word in words if word[:2] in ("rn", "rz", "rm", "rp")), "rn")


def result(value, kind, words, flushes):
    if "sat" in words:
        value = min(value, 1) if value > 0 else 0
    if "relu" in words and value <= 0:
        if value == 0 and is_negative(value):
            return None
        value = 0
    code = code_of(value, kind, mode_in(words), "satfinite" in words)
    if not flushes or not is_subnormal(value, kind):
        return code
    # Whether a value that rounds up to the least normal one is flushed is not stated.
    return None if abs(value_of(code, kind)) >= math.ldexp(1, 1 - bias_of(kind)) else code & 1 << width_of(kind) - 1


def fused(a, b, c, mode):
    if not all(map(math.isfinite, (a, b, c))):
        return c if math.isfinite(a) and math.isfinite(b) else a * b + c
    if total := Fraction(a) * Fraction(b) + Fraction(c):
        return total
    signs = is_negative(a) != is_negative(b), is_negative(c)
    return -0.0 if (any(signs) if mode == "rm" else all(signs)) else 0.0


def product(a, b):
    return Fraction(a) * Fraction(b) if a and b and math.isfinite(a) and math.isfinite(b) else a * b


def quotient(a, b):
    if b == 0:
        return a * math.copysign(math.inf, b)
    return Fraction(a) / Fraction(b) if a and math.isfinite(a) and math.isfinite(b) else a / b


def root(a):
    if not 0 < a < math.inf:
        return NAN if a < 0 else a
    scaled = int(Fraction(a) * 4**1200)
    floor = math.isqrt(scaled)
    return Fraction(2 * floor + (floor * floor != scaled), 2**1201)


def extreme(pick, words, a, b):
    if "xorsign" in words:
        chosen = extreme(pick, [word for word in words if word != "xorsign"], abs(a), abs(b))
        # The sign of a NaN counts too, which a value does not keep.
        return None if (a != a) != (b != b) else -chosen if is_negative(a) != is_negative(b) else chosen
    if a != a or b != b:
        return NAN if "NaN" in words else b if a != a else a
    return pick(a, b, key=lambda x: (x, not is_negative(x)))


ARITHMETIC = {
    "add": lambda words, a, b: fused(a, 1.0, b, mode_in(words)),
    "sub": lambda words, a, b: fused(a, 1.0, -b, mode_in(words)),
    "mul": lambda _, a, b: product(a, b),
    "fma": lambda words, a, b, c: fused(a, b, c, mode_in(words)),
    "mad": lambda words, a, b, c: fused(a, b, c, mode_in(words)),
    "div": lambda _, a, b: quotient(a, b),
    "rcp": lambda _, a: quotient(1.0, a),
    "sqrt": lambda _, a: root(a),
    "abs": lambda _, a: abs(a),
    "neg": lambda _, a: -a,
    "min": lambda *arguments: extreme(min, *arguments),
    "max": lambda *arguments: extreme(max, *arguments),
    "copysign": lambda _, a, b: None if a != a else math.copysign(b, a),
}


def elements(code, kind):
    name, _, count = kind.partition("x")
    return [code >> index * width_of(name) & 2 ** width_of(name) - 1 for index in range(int(count or 1))]


def packed(codes, kind):
    return None if None in codes else sum(code << index * width_of(kind) for index, code in enumerate(codes))


def arithmetic(words, *codes):
    kind, flushes, results = words[-1].removesuffix("x2"), "ftz" in words, []
    for operands in zip(*(elements(code, words[-1]) for code in codes), strict=True):
        value = ARITHMETIC[words[0]](words, *(source(code, kind, flushes) for code in operands))
        results.append(None if value is None else result(value, kind, words, flushes))
    return packed(results, kind)


def comparisons(words, *codes):
    """One truth for each element."""
    order, truths = words[1], []
    for pair in zip(*(elements(code, words[-1]) for code in codes), strict=True):
        a, b = (source(code, words[-1].removesuffix("x2"), "ftz" in words) for code in pair)
        if a != a or b != b:
            truths.append(order == "nan" or order.endswith("u"))
        else:
            truths.append(order == "num" or (order != "nan" and getattr(operator, order[:2])(a, b)))
    return truths


def class_test(words, code):
    value = value_of(code, words[2])
    is_small = is_subnormal(value, words[2])
    classes = {"finite": math.isfinite(value), "infinite": math.isinf(value), "notanumber": value != value}
    # Zeros count as normal.
    classes |= {"number": value == value, "normal": math.isfinite(value) and not is_small, "subnormal": is_small}
    return classes[words[1]]


def rounded_source(words, code, kind):
    # That f16 is an exception follows an H200, not the ISA.
    value = source(code, kind, "ftz" in words and kind == "f32" and words[-2] != "f16")
    if words[1] in ("rni", "rzi", "rmi", "rpi") and math.isfinite(value):
        return math.copysign(whole(value, mode_in(words)), value)
    return value


def float_to_float(words, *codes):
    to, origin = (kind.removesuffix("x2") for kind in words[-2:])
    # Of two sources, the first is the upper half.
    parts = [part for code in reversed(codes) for part in elements(code, words[-1])]
    flushes = "ftz" in words and to == "f32"
    return packed([result(rounded_source(words, part, origin), to, words, flushes) for part in parts], to)
