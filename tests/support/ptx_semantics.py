"""What the forms of `ptx_forms` give in one thread, from the text of the PTX ISA and in Python's own integers."""

import operator
import re

from support import ptx_floats as floats
from support.edge_operands import FLOATS

UNSIGNED_ORDERS = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
# For each mode of prmt, the bytes that the selectors 0 to 3 pick.
PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def is_float(ptx_type):
    return ptx_type.removesuffix("x2") in FLOATS


def bits_of(ptx_type):
    return 1 if ptx_type == "pred" else int(ptx_type[1:])


def number(code, ptx_type):
    bits = bits_of(ptx_type)
    return (code + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1) if ptx_type[0] == "s" else code % 2**bits


def clamped(value, ptx_type):
    least = -(2 ** (bits_of(ptx_type) - 1)) if ptx_type[0] == "s" else 0
    return min(max(value, least), least + 2 ** bits_of(ptx_type) - 1)


def truncated_quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def product(words, a, b):
    kind = words[-1]
    if words[0].endswith("24"):
        return number(a, kind[0] + "24") * number(b, kind[0] + "24") >> 16 * ("hi" in words)
    return a * b >> bits_of(kind) * ("hi" in words)


def field_bounds(words, *counts):
    """The 64-bit forms follow an H200, where the ISA has the low byte too."""
    return [min(count, 64) if bits_of(words[-1]) == 64 else count % 256 for count in counts]


def extract_field(words, a, *counts):
    (start, length), top = field_bounds(words, *counts), bits_of(words[-1]) - 1
    sign = words[-1][0] == "s" and length > 0 and a >> min(start + length - 1, top) & 1
    return sum((a >> start + i & 1 if i < length and start + i <= top else sign) << i for i in range(top + 1))


def insert_field(words, a, b, *counts):
    start, length = field_bounds(words, *counts)
    mask = 2**length - 1 << start
    return b & ~mask | a << start & mask


def find_top_bit(words, a):
    place = (~a if a < 0 else a).bit_length() - 1
    return bits_of(words[-1]) - 1 - place if "shiftamt" in words and place >= 0 else place


def count_of(words, count):
    return min(count % 2**32, 32) if "clamp" in words else count % 32


def permute(words, a, b, c):
    selectors = PERMUTATIONS[words[2]][c % 4] if len(words) > 2 else c
    total = 0
    for place in range(4):
        selector = selectors >> 4 * place
        byte = (b << 32 | a) >> 8 * (selector % 8) & 0xFF
        total |= (0xFF * (byte >> 7) if selector & 8 else byte) << 8 * place
    return total


def dot_of_bytes(words, a, b, c):
    count, b = int(words[0][2]), b >> 16 * ("hi" in words)
    kinds = words[-2][0] + str(32 // count), words[-1][0] + "8"
    return c + sum(number(a >> 32 // count * i, kinds[0]) * number(b >> 8 * i, kinds[1]) for i in range(count))


def look_up(_, a, b, c, table):
    return sum((table >> (4 * (a >> i & 1) + 2 * (b >> i & 1) + (c >> i & 1)) & 1) << i for i in range(32))


def extend(words, a, count):
    return count_of(words, count) and number(a, words[-1][0] + str(count_of(words, count)))


# Their sources are numbers of the instruction's type, but for those in RAW_SOURCES.
INTEGER = {
    "add": lambda _, a, b: a + b,
    "sub": lambda _, a, b: a - b,
    "mul": product,
    "mul24": product,
    "mad": lambda words, a, b, c: product(words, a, b) + c,
    "mad24": lambda words, a, b, c: product(words, a, b) + c,
    "sad": lambda _, a, b, c: abs(a - b) + c,
    "div": lambda _, a, b: truncated_quotient(a, b) if b else None,
    "rem": lambda _, a, b: a - b * truncated_quotient(a, b) if b else None,
    "min": lambda words, a, b: max(min(a, b), 0) if "relu" in words else min(a, b),
    "max": lambda words, a, b: max(a, b, 0) if "relu" in words else max(a, b),
    "abs": lambda _, a: abs(a),
    "neg": lambda _, a: -a,
    "not": lambda _, a: ~a,
    "cnot": lambda _, a: a == 0,
    "shl": lambda _, a, count: a << min(count, 64),
    "shr": lambda _, a, count: a >> count,
    "shf": lambda w, a, b, n: (b << 32 | a) >> (32 - count_of(w, n) if "l" in w else count_of(w, n)),
    "popc": lambda _, a: a.bit_count(),
    "clz": lambda words, a: bits_of(words[-1]) - a.bit_length(),
    "brev": lambda words, a: int(f"{a:0{bits_of(words[-1])}b}"[::-1], 2),
    "bfind": find_top_bit,
    "bfe": extract_field,
    "bfi": insert_field,
    "bmsk": lambda words, start, length: 2 ** count_of(words, length) - 1 << count_of(words, start),
    "szext": extend,
    "prmt": permute,
    "lop3": look_up,
    "dp4a": dot_of_bytes,
    "dp2a": dot_of_bytes,
    "selp": lambda _, a, b, truth: a if truth else b,
    "exch": lambda _, old, new: new,
    "cas": lambda _, old, expected, new: new if old == expected else old,
    "inc": lambda _, old, limit: 0 if old >= limit else old + 1,
    "dec": lambda _, old, limit: limit if old == 0 or old > limit else old - 1,
} | {name: lambda _, a, b, function=function: function(a, b) for name, function in LOGIC.items()}
# From which source on they are counts.
RAW_SOURCES = {"shl": 1, "shr": 1, "bfe": 1, "bfi": 2, "szext": 1}


def integer(words, *codes):
    kind = words[-1]
    if kind.endswith("x2"):
        low, high = (integer([words[0], kind[:-2]], *(code >> shift for code in codes)) for shift in (0, 16))
        return low % 2**16 | high << 16
    typed = 2 if "wide" in words else RAW_SOURCES.get(words[0], len(codes))
    kind = next(word for word in reversed(words) if word not in PERMUTATIONS)
    value = INTEGER[words[0]](words, *(number(code, kind) for code in codes[:typed]), *codes[typed:])
    return clamped(value, kind) if "sat" in words else value


def convert(words, *codes):
    if "pack" in words:
        a, b = (clamped(number(code, "s32"), words[3]) % 2 ** bits_of(words[3]) for code in codes[:2])
        return (sum(codes[2:]) << bits_of(words[3]) | a) << bits_of(words[3]) | b
    to, origin = words[-2:]
    if not is_float(origin):
        value = number(codes[0], origin)
        if is_float(to):
            return floats.result(value, to, words, False)
        return clamped(value, to) if "sat" in words else number(value, to)
    if is_float(to):
        return floats.float_to_float(words, *codes)
    value = floats.rounded_source(words, codes[0], origin)
    if value != value:
        return number(2 ** (bits_of(to) - 1), to) if "64" in to + origin else 0
    return int(clamped(value, to))


def compare(words, a, b, *others):
    if is_float(words[-1]):
        truths = floats.comparisons(words, a, b)
    else:
        truths = [
            getattr(operator, UNSIGNED_ORDERS.get(words[1], words[1]))(number(a, words[-1]), number(b, words[-1]))
        ]
    if words[0] == "setp":
        truths = truths if len(truths) == 2 else [truths[0], not truths[0]]
        return [LOGIC[words[2]](truth, *others) if others else truth for truth in truths]
    true = floats.code_of(1, words[-2].removesuffix("x2")) if is_float(words[-2]) else 2 ** (32 // len(truths)) - 1
    return [sum(true * truth << 16 * index for index, truth in enumerate(truths))]


def with_carry(words, carry, *codes):
    """The result, and the carry or the borrow."""
    size, name = 2 ** bits_of(words[-1]), words[0].removesuffix("c")
    if name == "mad":
        codes = integer(["mul", *words[1:]], *codes[:2]) % size, codes[2]
    carry *= name != words[0]
    total = codes[0] - codes[1] - carry if name == "sub" else sum(codes) + carry
    return total % size, not 0 <= total < size


def execute(words, codes):
    """The results of an instruction that has no carry and touches no memory."""
    if words[0] in ("set", "setp"):
        return compare(words, *codes)
    if words[0] == "slct":
        test = floats.source(codes[2], "f32", "ftz" in words) if words[-1] == "f32" else number(codes[2], "s32")
        return [codes[0] if test >= 0 else codes[1]]
    function = {"cvt": convert, "testp": floats.class_test}.get(words[0])
    return [(function or (floats.arithmetic if is_float(words[-1]) else integer))(words, *codes)]


def atomic(words, old, *codes):
    # Only this one flushes subnormals.
    flushes = ["ftz"] if words[1:] == ["global", "add", "f32"] else []
    return execute([words[2], *flushes, words[-1]], [old, *codes])[0]


def program_of(text):
    """Each statement's modifiers, results and sources."""
    for statement in text.split(";"):
        opcode, results, *sources = re.split(r",? ", statement.strip())
        yield opcode.split("."), results.split("|"), sources


def evaluate(program, operands):
    """The registers y0, y1, ... as whole numbers, still to be cut to their widths. None for one that is left open."""
    state, carry = {f"x{index}": code for index, code in enumerate(operands)}, False
    for words, results, sources in program:
        codes = [not state[s[1:]] if s[0] == "!" else state[s] if s in state else int(s, 0) for s in sources]
        if None in codes:
            values = [None]
        elif words[0] in ("ld", "st"):
            values = codes
        elif words[0] == "atom":
            values, state[sources[0]] = codes, atomic(words, *codes)
        elif "cc" in words or words[0] in ("addc", "subc", "madc"):
            value, new_carry = with_carry(words, carry, *codes)
            values, carry = [value], new_carry if "cc" in words else carry
        else:
            values = execute(words, codes)
        state.update(zip(results, values, strict=False))
    return [state[name] for name in sorted(state) if name[0] == "y"]
