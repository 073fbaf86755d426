"""The forms of PTX instructions, by family.

In a form's text, x0, x1, ... are its operands and y0, y1, ... its results. Their kinds are those of `edge_operands`.
"""

import itertools
import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Form:
    text: str
    results: tuple[str, ...]
    operands: tuple[str, ...]


def forms(pattern, results, operands=""):
    """`<a,b>` stands for each of a and b. A bare opcode gets its results and operands in order."""
    results, operands = tuple(results.split()), tuple(operands.split())
    if " " not in pattern:
        pattern += " " + ", ".join([*registers("y", len(results)), *registers("x", len(operands))])
    parts = [part.split(",") if index % 2 else [part] for index, part in enumerate(re.split("<(.*?)>", pattern))]
    return [Form("".join(choice), results, operands) for choice in itertools.product(*parts)]


def registers(letter, count, first=0):
    return [f"{letter}{first + index}" for index in range(count)]


def alike(pattern, kind, count):
    return forms(pattern, kind, f"{kind} " * count)


def kind_of(ptx_type):
    return f"i{ptx_type[1:]}" if re.fullmatch(r"[usb]\d+", ptx_type) else ptx_type


ROUNDINGS = "<.rn,.rz,.rm,.rp>"
WHOLE = "<.rni,.rzi,.rmi,.rpi>"
ORDERS = "<eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan>"


def integer_forms():
    for bits in (16, 32, 64):
        kind, both = f"i{bits}", f"<s,u>{bits}"
        yield from alike(f"<add,sub,mul.lo,mul.hi,div,rem,min,max>.{both}", kind, 2)
        yield from alike(f"<mad.lo,mad.hi,sad>.{both}", kind, 3)
        yield from alike(f"<abs,neg>.s{bits}", kind, 1)
        yield from forms(f"setp.<eq,ne,lt,le,gt,ge>.{both}", "pred", f"{kind} {kind}")
        if bits < 64:
            yield from forms(f"mul.wide.{both}", f"i{2 * bits}", f"{kind} {kind}")
            yield from forms(f"mad.wide.{both}", f"i{2 * bits}", f"{kind} {kind} i{2 * bits}")
        if bits > 16:
            carry = f"addc.cc.u{bits} y1, x1, x2; addc.u{bits} y2, 0, 0"
            chains = [f"add.cc.u{bits} y0, x0, x1; {carry}", f"mad.<lo,hi>.cc.{both} y0, x0, x1, x2; {carry}"]
            chains += [chains[0].replace("add", "sub"), f"add.cc.u{bits} y0, x0, x1; madc.hi.cc.u{bits} y1, x0, x1, x2"]
            chains[-1] += f"; madc.lo.u{bits} y2, x0, x2, x1"
            for chain in chains:
                yield from forms(chain, f"{kind} " * 3, f"{kind} " * 3)
    yield from alike("<add.sat.s32,sub.sat.s32,min.relu.s32,max.relu.s32>", "i32", 2)
    yield from alike("<add,min,max>.<s,u>16x2", "i16x2", 2)
    yield from alike("mul24.<lo,hi>.<s,u>32", "i32", 2)
    yield from alike("<mad24.lo.s32,mad24.hi.u32,mad.hi.sat.s32>", "i32", 3)
    yield from forms("<dp4a,dp2a.lo,dp2a.hi>.<s,u>32.<s,u>32", "i32", "i8x4 i8x4 i32")
    yield from forms("setp.<lo,ls,hi,hs>.u32", "pred", "i32 i32")
    yield from forms("setp.lt.<and,or,xor>.s32 y0|y1, x0, x1, <,!>x2", "pred pred", "i32 i32 pred")
    yield from forms("set.<lt,ge>.<u32,f32>.<s,u>32", "i32", "i32 i32")
    yield from alike("slct.b32.s32", "i32", 3)


def bit_forms():
    for bits in (16, 32, 64):
        kind = f"i{bits}"
        yield from alike(f"<and,or,xor>.b{bits}", kind, 2)
        yield from alike(f"<not,cnot>.b{bits}", kind, 1)
        yield from forms(f"<shl.b,shr.u,shr.s>{bits}", kind, f"{kind} count")
        yield from forms(f"selp.b{bits}", kind, f"{kind} {kind} pred")
        if bits > 16:
            yield from forms(f"<popc.b,clz.b,bfind.u,bfind.s,bfind.shiftamt.u,bfind.shiftamt.s>{bits}", "i32", kind)
            yield from alike(f"brev.b{bits}", kind, 1)
            yield from forms(f"bfe.<s,u>{bits}", kind, f"{kind} count count")
            yield from forms(f"bfi.b{bits}", kind, f"{kind} {kind} count count")
    yield from forms("shf.<l,r>.<clamp,wrap>.b32", "i32", "i32 i32 count")
    yield from forms("bmsk.<clamp,wrap>.b32", "i32", "count count")
    yield from forms("szext.<clamp,wrap>.<s,u>32", "i32", "i32 count")
    yield from alike("prmt.b32<,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16>", "~i32", 3)
    yield from alike("lop3.b32 y0, x0, x1, x2, <0x00,0x1A,0x80,0x96,0xCA,0xEA,0xFE>", "i32", 3)
    yield from alike("<and,or,xor>.pred", "pred", 2)


def float_forms():
    for kind, ftz, sat in (("f32", "<,.ftz>", "<,.sat>"), ("f64", "", "")):
        yield from alike(f"<add,sub,mul>{ROUNDINGS}{ftz}.{kind}", kind, 2)
        yield from alike(f"<add,mul>{ftz}{sat}.{kind}", kind, 2)
        yield from alike(f"fma{ROUNDINGS}{ftz}{sat}.{kind}", kind, 3)
        yield from alike(f"mad.rn.{kind}", kind, 3)
        residue = f"mul.rn.{kind} y1, x0, x1; neg.{kind} y0, y1; fma{ROUNDINGS}.{kind} y0, x0, x1, y0"
        yield from forms(residue, f"{kind} {kind}", f"{kind} {kind}")
        yield from alike(f"div{ROUNDINGS}{ftz}.{kind}", kind, 2)
        yield from alike(f"<rcp,sqrt>{ROUNDINGS}{ftz}.{kind}", kind, 1)
        yield from alike(f"<abs,neg>{ftz}.{kind}", kind, 1)
        yield from alike(f"<min,max>{ftz}.{kind}", kind, 2)
        yield from alike(f"copysign.{kind}", kind, 2)
        yield from forms(f"setp.{ORDERS}{ftz}.{kind}", "pred", f"{kind} {kind}")
        yield from forms(f"testp.<finite,infinite,number,notanumber,normal,subnormal>.{kind}", "pred", kind)
    yield from alike("<min,max><.NaN,.xorsign.abs,.NaN.xorsign.abs>.f32", "f32", 2)
    yield from forms("set.<lt,neu><,.ftz>.<u32,f32>.f32", "i32", "f32 f32")
    yield from forms("slct<,.ftz>.b32.f32", "i32", "i32 i32 f32")


def half_forms():
    for kind in ("f16", "f16x2", "bf16", "bf16x2"):
        ftz, sat = ("<,.ftz>", "<,.sat>") if kind.startswith("f") else ("", "")
        yield from alike(f"<add,sub,mul>.rn{ftz}{sat}.{kind}", kind, 2)
        yield from alike(f"fma.rn{ftz}{sat}.{kind}", kind, 3)
        yield from alike(f"fma.rn{ftz}.relu.{kind}", kind, 3)
        yield from alike(f"<abs,neg>{ftz}.{kind}", kind, 1)
        yield from alike(f"<min,max>{ftz}<,.NaN><,.xorsign.abs>.{kind}", kind, 2)
        if kind.endswith("x2"):
            yield from forms(f"setp.<lt,geu>{ftz}.{kind} y0|y1, x0, x1", "pred pred", f"{kind} {kind}")
            yield from alike(f"set.<eq,ltu>.<{kind},u32>.{kind}", kind, 2)
        else:
            yield from forms(f"setp.{ORDERS}{ftz}.{kind}", "pred", f"{kind} {kind}")
    yield from alike("set.<eq,ltu>.f16.f16", "f16", 2)


def conversion_forms():
    def cvt(modifiers, to, source):
        # An 8-bit integer lives in a wider register.
        return forms(f"cvt{modifiers}.{to}.{source}", *(re.sub("^i8$", "i16", kind_of(t)) for t in (to, source)))

    integers = [sign + bits for bits in ("8", "16", "32", "64") for sign in "su"]
    for to, source in itertools.product(integers, integers):
        narrows = int(to[1:]) < int(source[1:]) or (to[0] != source[0] and (to[0] == "u" or to[1:] == source[1:]))
        yield from cvt("<,.sat>" if narrows else "", to, source)
    for real, integer in itertools.product(("f16", "bf16", "f32", "f64"), integers):
        if real != "bf16" or integer[1:] != "8":
            yield from cvt(WHOLE if integer in ("s32", "u64") else "<.rni,.rzi>", integer, real)
            yield from cvt(ROUNDINGS if integer in ("s32", "u64") else ".rn", real, integer)
    yield from cvt(f"{WHOLE}.ftz", "s32", "f32")
    yield from cvt(f"{WHOLE}<,.ftz><,.sat>", "f32", "f32")
    yield from cvt("<,.ftz><,.sat>", "f32", "f32")
    for kind in ("f16", "bf16", "f64"):
        yield from cvt(WHOLE, kind, kind)
    for to, source in (("f16", "f32"), ("f32", "f64")):
        yield from cvt(f"{ROUNDINGS}<,.ftz><,.sat>", to, source)
        yield from cvt("<,.ftz><,.sat>", source, to)
    for to, source in (("bf16", "f32"), ("f16", "f64"), ("bf16", "f64"), ("f16", "bf16"), ("bf16", "f16")):
        yield from cvt(ROUNDINGS, to, source)
    for to, source in (("f32", "bf16"), ("f64", "f16"), ("f64", "bf16"), ("f64", "f32")):
        yield from cvt("", to, source)
    for half in ("f16", "bf16"):
        yield from cvt("<.rn,.rz><.relu,.satfinite,.relu.satfinite>", half, "f32")
        yield from forms(f"cvt<.rn,.rz><,.relu><,.satfinite>.{half}x2.f32", f"{half}x2", "f32 f32")
    yield from cvt("<.rna,.rna.satfinite,.rn,.rz,.rn.relu>", "tf32", "f32")
    for byte in ("e4m3x2", "e5m2x2"):
        yield from forms(f"cvt.rn.satfinite<,.relu>.{byte}.f32", byte, "f32 f32")
        yield from cvt(".rn.satfinite<,.relu>", byte, "f16x2")
        yield from cvt(".rn<,.relu>", "f16x2", byte)
    yield from alike("cvt.pack.sat.<s,u>16.s32", "i32", 2)
    yield from alike("cvt.pack.sat.<s,u><8,4>.s32.b32", "i32", 3)


def atomic_forms():
    """Each thread has a cell of its own, so that the order does not matter."""
    operations = [(f"<add,min,max>.{t}", t) for t in ("s32", "u32", "u64")] + [("<min,max>.s64", "s64")]
    operations += [("<inc,dec>.u32", "u32"), ("<and,or,xor,exch>.b32", "b32"), ("<and,or,xor,exch>.b64", "b64")]
    operations += [(f"add.{t}", t) for t in ("f32", "f64")] + [(f"cas.b{bits}", f"b{bits}") for bits in (16, 32, 64)]
    operations += [(f"add.noftz.{t}", t) for t in ("f16", "f16x2", "bf16", "bf16x2")]
    for (operation, ptx_type), space in itertools.product(operations, ("global", "shared")):
        kind, bits = kind_of(ptx_type), 32 if "x2" in ptx_type else int(ptx_type[-2:])
        cell, values = f"[{space}_cell]", "x1, x2" if "cas" in operation else "x1"
        text = f"st.{space}.b{bits} {cell}, x0; atom.{space}.{operation} y0, {cell}, {values}; "
        yield from alike(text + f"ld.volatile.{space}.b{bits} y0, {cell}", kind, 1 + values.count("x"))


def shuffle_forms():
    shuffle = "shfl.sync.<up,down,bfly,idx>.b32 y0|y1, x0, x1, <0,0x1f,0x1000,0x181f,0x1e03,x2>, -1"
    yield from forms(shuffle, "i32 pred", "~i8x4 count ~i32")


def fragment(letter, count, first=0):
    return "{" + ", ".join(registers(letter, count, first)) + "}"


def matrix_forms():
    """Whole fragments of plain values, for where each element lies."""

    def mma(shape, types, kind, a, b, c_kind, c, modifier=""):
        text = f"mma.sync.aligned.{shape}.row.col{modifier}.{types} {fragment('y', c)}, "
        text += f"{fragment('x', a)}, {fragment('x', b, a)}, {fragment('x', c, a + b)}"
        return forms(text, f"{c_kind} " * c, f"~{kind} " * (a + b) + f"~{c_kind} " * c)

    for depth, a, b in ((8, 2, 1), (16, 4, 2)):
        yield from mma(f"m16n8k{depth}", "f32.f16.f16.f32", "f16x2", a, b, "f32", 4)
        yield from mma(f"m16n8k{depth}", "f16.f16.f16.f16", "f16x2", a, b, "f16x2", 2)
        yield from mma(f"m16n8k{depth}", "f32.bf16.bf16.f32", "bf16x2", a, b, "f32", 4)
        yield from mma(f"m16n8k{depth // 2}", "f32.tf32.tf32.f32", "f32", a, b, "f32", 4)
        yield from mma(f"m16n8k{2 * depth}", "s32.<s,u>8.<s,u>8.s32", "i32", a, b, "i32", 4)
    yield from mma("m8n8k16", "s32.s8.<s,u>8.s32", "i32", 1, 1, "i32", 2)
    saturating = mma("m16n8k32", "s32.s8.s8.s32", "i32", 4, 2, "i32", 4, ".satfinite")[0]
    yield Form(saturating.text, saturating.results, ("~i32",) * 6 + ("i32",) * 4)
    yield from mma("m16n8k32", "f32.<e4m3,e5m2>.<e4m3,e5m2>.f32", "e4m3x4", 4, 2, "f32", 4)
    yield from mma("m16n8k32", "f16.e4m3.e4m3.f16", "e4m3x4", 4, 2, "f16x2", 2)
    yield from alike("movmatrix.sync.aligned.m8n8.trans.b16", "~i32", 1)
    fill = f"bar.sync 0; st.shared.v4.b32 [shared_cell], {fragment('x', 4)}; bar.sync 0; "
    for count in (1, 2, 4):
        shape = f"sync.aligned.m8n8.x{count}<,.trans>.shared.b16"
        yield from forms(f"{fill}ldmatrix.{shape} {fragment('y', count)}, [shared_cell]", "i32 " * count, "~i32 " * 4)
        store = f"{fill}stmatrix.{shape} [shared_cell], {fragment('x', count, 4 - count)}; bar.sync 0; "
        yield from forms(f"{store}ld.shared.v4.b32 {fragment('y', 4)}, [shared_cell]", "i32 " * 4, "~i32 " * 4)


def approximate_forms():
    yield from alike("<rcp,sqrt,rsqrt,ex2,lg2,sin,cos>.approx<,.ftz>.f32", "f32", 1)
    yield from alike("tanh.approx.f32", "f32", 1)
    yield from alike("div.<approx,full><,.ftz>.f32", "f32", 2)
    yield from alike("<rcp.approx.ftz,rsqrt.approx,rsqrt.approx.ftz>.f64", "f64", 1)
    yield from alike("<ex2,tanh>.approx.f16", "f16", 1)
    yield from alike("<ex2.approx.ftz,tanh.approx>.bf16", "bf16", 1)


FAMILIES = {
    "integer": [*integer_forms()],
    "bit": [*bit_forms()],
    "float": [*float_forms()],
    "half": [*half_forms()],
    "conversion": [*dict.fromkeys(conversion_forms())],
    "atomic": [*atomic_forms()],
    "shuffle": [*shuffle_forms()],
    "matrix": [*matrix_forms()],
    "approximate": [*approximate_forms()],
}
