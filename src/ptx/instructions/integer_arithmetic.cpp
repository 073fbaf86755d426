// Integer arithmetic. Sources come zero-extended, and a result is cut to the width of its register.

#include <algorithm>
#include <array>

#include "ptx/instructions/integers.h"
#include "ptx/link/instruction_table.h"

namespace ulpscope::ptx {
namespace {

// Applies an operation to a scalar, or to each half of a pair such as s16x2.
template <Whole (*kOperation)(Whole, Whole)>
uint64_t on_integers(const Instruction& in, Lane& x) {
  const Type& type = in.type();
  const int bits = type.element_bits();
  uint64_t result = 0;
  for (int shift = 0; shift < type.bits; shift += bits) {
    Whole value = kOperation(whole(x.a >> shift, type), whole(x.b >> shift, type));
    if (in.has(Flag::sat)) value = saturated(value, bits, true);
    if (in.has(Flag::relu)) value = std::max<Whole>(value, 0);
    result |= (static_cast<uint64_t>(value) & ones(bits)) << shift;
  }
  return result;
}

Whole plus(Whole a, Whole b) { return a + b; }
Whole minus(Whole a, Whole b) { return a - b; }
Whole least(Whole a, Whole b) { return std::min(a, b); }
Whole most(Whole a, Whole b) { return std::max(a, b); }
Whole negative(Whole a, Whole /*b*/) { return -a; }
Whole absolute(Whole a, Whole /*b*/) { return a < 0 ? -a : a; }
Whole distance(Whole a, Whole b) { return a < b ? b - a : a - b; }
Whole average(Whole a, Whole b) { return (a + b + (a + b >= 0 ? 1 : 0)) >> 1; }
// PTX leaves a division by zero open. These are the results of an H100.
Whole quotient(Whole a, Whole b) { return b == 0 ? -1 : a / b; }
Whole modulo(Whole a, Whole b) { return b == 0 ? -1 : a % b; }

// The half of the product that the opcode names, or all of it.
Whole product_part(const Instruction& in, const Lane& x) {
  using Unsigned = unsigned __int128;
  const auto product = static_cast<Whole>(static_cast<Unsigned>(whole(x.a, in.type())) * whole(x.b, in.type()));
  return in.has(Flag::hi) ? product >> in.type().bits : product;
}

uint64_t multiply_add(const Instruction& in, Lane& x) {
  if (in.has(Flag::sat)) return saturated(product_part(in, x) + whole(x.c, in.type()), 32, true);
  return static_cast<uint64_t>(product_part(in, x)) + x.c;
}

uint64_t multiply_add_24(const Instruction& in, Lane& x) {
  const bool is_signed = in.type().is_signed();
  const Whole product = whole(x.a, 24, is_signed) * whole(x.b, 24, is_signed);
  const Whole sum = (in.has(Flag::hi) ? product >> 16 : product) + whole(x.c, in.type());
  return in.has(Flag::sat) ? saturated(sum, 32, true) : sum;
}

uint64_t with_carry(const Instruction& in, Lane& x, Whole sum) {
  x.second = static_cast<uint64_t>(sum >> in.type().bits) & 1;
  return sum;
}

uint64_t add_with_carry(const Instruction& in, Lane& x) { return with_carry(in, x, Whole{x.a} + x.b + x.c); }
// The flag is the carry of adding the complement, and so the opposite of a borrow. PTX does not say so, but nvcc's
// division of 128-bit numbers reads it with addc.
uint64_t subtract_with_carry(const Instruction& in, Lane& x) {
  const uint64_t carry = in.sources.size() > 2 ? x.c : 1;
  return with_carry(in, x, Whole{x.a} + (x.b ^ ones(in.type().bits)) + carry);
}
uint64_t multiply_add_with_carry(const Instruction& in, Lane& x) {
  return with_carry(in, x, (product_part(in, x) & ones(in.type().bits)) + x.c + x.d);
}

uint64_t add_distance(const Instruction& in, Lane& x) {
  return distance(whole(x.a, in.type()), whole(x.b, in.type())) + x.c;
}

// The elements of b are bytes.
template <int kBits>
uint64_t dot_product(const Instruction& in, Lane& x) {
  const uint64_t b = in.has(Flag::hi) ? x.b >> 16 : x.b;
  Whole sum = x.c;
  for (int i = 0; i < 32 / kBits; ++i) {
    sum += whole(x.a >> kBits * i, kBits, in.types[0]->is_signed()) * whole(b >> 8 * i, 8, in.types[1]->is_signed());
  }
  return sum;
}

// The video instructions, without selectors.
template <int kBits>
uint64_t on_packed(const Instruction& in, Lane& x, Whole (*operation)(Whole, Whole)) {
  const bool accumulates = in.choices[0] == 0;
  uint64_t result = accumulates ? x.c : 0;
  for (int shift = 0; shift < 32; shift += kBits) {
    Whole value = operation(whole(x.a >> shift, kBits, in.types[1]->is_signed()),
                            whole(x.b >> shift, kBits, in.types[2]->is_signed()));
    if (in.has(Flag::sat)) value = saturated(value, kBits, in.type().is_signed());
    result += accumulates ? value : (value & ones(kBits)) << shift;
  }
  return result;
}

template <int kBits, Whole (*kOperation)(Whole, Whole)>
uint64_t video(const Instruction& in, Lane& x) {
  return on_packed<kBits>(in, x, kOperation);
}

constexpr auto kIntegerRows = std::to_array<Row>({
    {"add INTEGER|u16x2|s16x2", "t = t t", on_integers<plus>},
    {"add sat s32", "t = t t", on_integers<plus>},
    {"sub INTEGER", "t = t t", on_integers<minus>},
    {"sub sat s32", "t = t t", on_integers<minus>},
    {"min INTEGER|u16x2|s16x2", "t = t t", on_integers<least>},
    {"min relu s32|s16x2", "t = t t", on_integers<least>},
    {"max INTEGER|u16x2|s16x2", "t = t t", on_integers<most>},
    {"max relu s32|s16x2", "t = t t", on_integers<most>},
    {"neg SIGNED", "t = t", on_integers<negative>},
    {"abs SIGNED", "t = t", on_integers<absolute>},
    {"div INTEGER", "t = t t", on_integers<quotient>},
    {"rem INTEGER", "t = t t", on_integers<modulo>},
    {"sad INTEGER", "t = t t t", add_distance},
    {"mul lo|hi INTEGER", "t = t t", multiply_add},
    {"mul wide s16|u16|s32|u32", "w = t t", multiply_add},
    {"mad lo|hi INTEGER", "t = t t t", multiply_add},
    {"mad hi sat s32", "t = t t t", multiply_add},
    {"mad wide s16|u16|s32|u32", "w = t t w", multiply_add},
    {"mul24 lo|hi s32|u32", "t = t t", multiply_add_24},
    {"mad24 lo|hi s32|u32", "t = t t t", multiply_add_24},
    {"mad24 hi sat s32", "t = t t t", multiply_add_24},
    {"add cc WORD", "t c = t t", add_with_carry},
    {"addc WORD", "t = t t c", add_with_carry},
    {"addc cc WORD", "t c = t t c", add_with_carry},
    {"sub cc WORD", "t c = t t", subtract_with_carry},
    {"subc WORD", "t = t t c", subtract_with_carry},
    {"subc cc WORD", "t c = t t c", subtract_with_carry},
    {"mad lo|hi cc WORD", "t c = t t t", multiply_add_with_carry},
    {"madc lo|hi WORD", "t = t t t c", multiply_add_with_carry},
    {"madc lo|hi cc WORD", "t c = t t t c", multiply_add_with_carry},
    {"dp4a s32|u32 s32|u32", "u = u u u", dot_product<8>},
    {"dp2a lo|hi s32|u32 s32|u32", "u = u u u", dot_product<16>},
    {"vadd2 s32|u32 s32|u32 s32|u32 <add|sat>?", "u = u u u", video<16, plus>},
    {"vsub2 s32|u32 s32|u32 s32|u32 <add|sat>?", "u = u u u", video<16, minus>},
    {"vavrg2 s32|u32 s32|u32 s32|u32 <add|sat>?", "u = u u u", video<16, average>},
    {"vabsdiff2 s32|u32 s32|u32 s32|u32 <add|sat>?", "u = u u u", video<16, distance>},
    {"vmin2 s32|u32 s32|u32 s32|u32 <add|sat>?", "u = u u u", video<16, least>},
    {"vmax2 s32|u32 s32|u32 s32|u32 <add|sat>?", "u = u u u", video<16, most>},
    {"vadd4 s32|u32 s32|u32 s32|u32 <add|sat>?", "u = u u u", video<8, plus>},
    {"vsub4 s32|u32 s32|u32 s32|u32 <add|sat>?", "u = u u u", video<8, minus>},
    {"vavrg4 s32|u32 s32|u32 s32|u32 <add|sat>?", "u = u u u", video<8, average>},
    {"vabsdiff4 s32|u32 s32|u32 s32|u32 <add|sat>?", "u = u u u", video<8, distance>},
    {"vmin4 s32|u32 s32|u32 s32|u32 <add|sat>?", "u = u u u", video<8, least>},
    {"vmax4 s32|u32 s32|u32 s32|u32 <add|sat>?", "u = u u u", video<8, most>},
});

}  // namespace

std::span<const Row> integer_rows() { return kIntegerRows; }

}  // namespace ulpscope::ptx
