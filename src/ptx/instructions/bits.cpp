// Logic, shifts and bit fields.

#include <algorithm>
#include <array>
#include <bit>

#include "ptx/instructions/integers.h"
#include "ptx/link/instruction_table.h"

namespace ulpscope::ptx {
namespace {

constexpr uint64_t kNotFound = 0xFFFFFFFF;

int limited(uint64_t count, int most) { return static_cast<int>(std::min<uint64_t>(count, most)); }

uint64_t shift_left(const Instruction& /*in*/, Lane& x) { return x.b < 64 ? x.a << x.b : 0; }
uint64_t shift_right(const Instruction& in, Lane& x) { return whole(x.a, in.type()) >> limited(x.b, 64); }

int clamped_or_wrapped(const Instruction& in, uint64_t count) {
  return limited(in.has(Flag::clamp) ? count : count % 32, 32);
}

uint64_t funnel_shift(const Instruction& in, Lane& x) {
  const uint64_t both = x.b << 32 | x.a;
  const int count = clamped_or_wrapped(in, x.c);
  return both >> (in.choices[0] == 0 ? 32 - count : count);
}

uint64_t look_up_logic(const Instruction& /*in*/, Lane& x) {
  uint64_t result = 0;
  for (int row = 0; row < 8; ++row) {
    if ((x.d >> row & 1) == 0) continue;
    result |= ((row & 4) != 0 ? x.a : ~x.a) & ((row & 2) != 0 ? x.b : ~x.b) & ((row & 1) != 0 ? x.c : ~x.c);
  }
  return result;
}

uint64_t permute_bytes(const Instruction& in, Lane& x) {
  // The table has the byte selectors for each mode, and for each value of the two low bits of c.
  constexpr std::array<std::array<uint16_t, 4>, 6> kSelectors = {{{0x3210, 0x4321, 0x5432, 0x6543},
                                                                  {0x5670, 0x6701, 0x7012, 0x0123},
                                                                  {0x0000, 0x1111, 0x2222, 0x3333},
                                                                  {0x3210, 0x3211, 0x3222, 0x3333},
                                                                  {0x0000, 0x1110, 0x2210, 0x3210},
                                                                  {0x1010, 0x3232, 0x1010, 0x3232}}};
  const uint64_t selectors = in.choices[0] < kSelectors.size() ? kSelectors[in.choices[0]][x.c % 4] : x.c;
  uint64_t result = 0;
  for (int i = 0; i < 4; ++i) {
    const uint64_t selector = selectors >> 4 * i;
    const uint64_t byte = (x.b << 32 | x.a) >> 8 * (selector & 7) & 0xFF;
    result |= ((selector & 8) != 0 ? 0xFF * (byte >> 7) : byte) << 8 * i;
  }
  return result;
}

// The ISA takes the low byte of a field's start or length. In the 64-bit forms, an H200 takes all of it.
int field_bound(const Instruction& in, uint64_t count) {
  return limited(in.type().bits == 64 ? count : count & 0xFF, 64);
}

uint64_t extract_field(const Instruction& in, Lane& x) {
  const int length = field_bound(in, x.c);
  const auto rest = static_cast<uint64_t>(whole(x.a, in.type()) >> field_bound(in, x.b));
  return length == 0 ? 0 : whole(rest, length, in.type().is_signed());
}

uint64_t insert_field(const Instruction& in, Lane& x) {
  const int start = field_bound(in, x.c);
  if (start == 64) return x.b;
  const uint64_t field = ones(field_bound(in, x.d)) << start;
  return (x.b & ~field) | (x.a << start & field);
}

uint64_t reverse_bits(const Instruction& in, Lane& x) {
  uint64_t result = 0;
  for (int i = 0; i < in.type().bits; ++i) result = result << 1 | (x.a >> i & 1);
  return result;
}

uint64_t find_leading_bit(const Instruction& in, Lane& x) {
  const Whole value = whole(x.a, in.type());
  const int width = std::bit_width(static_cast<uint64_t>(value < 0 ? ~value : value));
  if (width == 0) return kNotFound;
  return in.has(Flag::shiftamt) ? in.type().bits - width : width - 1;
}

uint64_t find_nth_bit(const Instruction& /*in*/, Lane& x) {
  int64_t wanted = sign_extended(x.c, 32);
  if (wanted == 0) return x.b < 32 && (x.a >> x.b & 1) != 0 ? x.b : kNotFound;
  const int step = wanted > 0 ? 1 : -1;
  for (uint64_t at = x.b; at < 32; at += step) {
    if ((x.a >> at & 1) != 0) wanted -= step;
    if (wanted == 0) return at;
  }
  return kNotFound;
}

uint64_t make_mask(const Instruction& in, Lane& x) {
  return ones(clamped_or_wrapped(in, x.b)) << clamped_or_wrapped(in, x.a);
}

uint64_t extend_field(const Instruction& in, Lane& x) {
  const int length = clamped_or_wrapped(in, x.b);
  return length == 0 ? 0 : whole(x.a, length, in.type().is_signed());
}

constexpr auto kBitRows = std::to_array<Row>({
    moving({"and pred|BITS", "t = t t", [](const Instruction&, Lane& x) { return x.a & x.b; }}),
    moving({"or pred|BITS", "t = t t", [](const Instruction&, Lane& x) { return x.a | x.b; }}),
    moving({"not pred|BITS", "t = t", [](const Instruction&, Lane& x) { return ~x.a; }}),
    {"xor pred|BITS", "t = t t", [](const Instruction&, Lane& x) { return x.a ^ x.b; }},
    {"cnot BITS", "t = t", [](const Instruction&, Lane& x) -> uint64_t { return x.a == 0 ? 1 : 0; }},
    {"lop3 b32", "t = t t t t", look_up_logic},
    moving({"shl BITS", "t = t u", shift_left}),
    moving({"shr BITS|INTEGER", "t = t u", shift_right}),
    moving({"shf <l|r> clamp|wrap b32", "t = t t u", funnel_shift}),
    moving({"prmt b32 <f4e|b4e|rc8|ecl|ecr|rc16>?", "t = t t t", permute_bytes}),
    moving({"bfe WORD", "t = t u u", extract_field}),
    moving({"bfi b32|b64", "t = t t u u", insert_field}),
    moving({"brev b32|b64", "t = t", reverse_bits}),
    moving({"szext clamp|wrap s32|u32", "t = t u", extend_field}),
    {"popc b32|b64", "u = t", [](const Instruction&, Lane& x) -> uint64_t { return std::popcount(x.a); }},
    {"clz b32|b64", "u = t",
     [](const Instruction& in, Lane& x) -> uint64_t { return in.type().bits - std::bit_width(x.a); }},
    {"bfind shiftamt? WORD", "u = t", find_leading_bit},
    {"fns b32", "t = t u u", find_nth_bit},
    {"bmsk clamp|wrap b32", "t = u u", make_mask},
});

}  // namespace

std::span<const Row> bit_rows() { return kBitRows; }

}  // namespace ulpscope::ptx
