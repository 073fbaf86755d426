// cvt. Its first type is that of the result, and .ftz concerns only the side that is f32.

#include <algorithm>
#include <array>
#include <cmath>

#include "ptx/instructions/floats.h"
#include "ptx/instructions/integers.h"
#include "ptx/link/instruction_table.h"

namespace ulpscope::ptx {
namespace {

double converted_source(const Instruction& in, uint64_t code) {
  const Format format = in.types[1]->format;
  // On the way to f16, an H200 keeps a subnormal, whatever the ISA says. That shows when it is rounded outward.
  const bool flushes = in.has(Flag::ftz) && format == Format::f32 && in.type().format != Format::f16;
  const double value = float_source(code, format, flushes);
  if (!in.has(Flag::integral)) return value;
  if (in.rounding == Direction::nearest_even) return std::rint(value);
  if (in.rounding == Direction::toward_zero) return std::trunc(value);
  return in.rounding == Direction::down ? std::floor(value) : std::ceil(value);
}

uint64_t converted_result(const Instruction& in, double value) {
  const Format format = in.type().format;
  return float_result(value, format, in, in.has(Flag::ftz) && format == Format::f32);
}

// The result's register may be wider than its type, and is filled with the sign.
uint64_t integer_to_integer(const Instruction& in, Lane& x) {
  const Type& type = in.type();
  const Whole value = whole(x.a, *in.types[1]);
  return in.has(Flag::sat) ? saturated(value, type.bits, type.is_signed()) : whole(value, type);
}

uint64_t integer_to_float(const Instruction& in, Lane& x) {
  const Whole value = whole(x.a, *in.types[1]);
  const double high = static_cast<double>(static_cast<int64_t>(value >> 32)) * 0x1p32;
  return converted_result(in, float_sum(high, static_cast<uint32_t>(value), in.type().format, in.rounding));
}

uint64_t float_to_integer(const Instruction& in, Lane& x) {
  const Type& type = in.type();
  const double value = converted_source(in, x.a);
  if (!std::isnan(value))
    return saturated(static_cast<Whole>(std::clamp(value, -0x1p65, 0x1p65)), type.bits, type.is_signed());
  return type.bits == 64 || in.types[1]->bits == 64 ? whole(uint64_t{1} << (type.bits - 1), type) : 0;
}

uint64_t float_to_float(const Instruction& in, Lane& x) { return converted_result(in, converted_source(in, x.a)); }

// If there are two sources, the first goes to the upper half.
uint64_t floats_to_pair(const Instruction& in, Lane& x) {
  const bool is_packed = in.types[1]->count == 2;
  const uint64_t high = is_packed ? x.a >> in.types[1]->element_bits() : x.a;
  return converted_result(in, converted_source(in, high)) << in.type().element_bits() |
         converted_result(in, converted_source(in, is_packed ? x.a : x.b));
}

// The sign is ignored, and whatever is below the least scale becomes that. The code 255 is NaN.
uint64_t scale_code(const Instruction& in, uint64_t code) {
  const double value = std::abs(converted_source(in, code));
  if (std::isnan(value)) return 255;
  const double finite = std::clamp(value, 0x1p-127, 0x1p128);
  const int below = std::ilogb(finite);
  const int exponent = below + (in.rounding == Direction::up && std::ldexp(1.0, below) < finite ? 1 : 0);
  return std::min(exponent + 127, in.has(Flag::satfinite) ? 254 : 255);
}

uint64_t floats_to_scales(const Instruction& in, Lane& x) {
  const bool is_packed = in.types[1]->count == 2;
  return scale_code(in, is_packed ? x.a >> 16 : x.a) << 8 | scale_code(in, is_packed ? x.a : x.b);
}

uint64_t pack_integers(const Instruction& in, Lane& x) {
  const int bits = in.type().bits;
  const auto narrowed = [&](uint64_t code) -> uint64_t {
    return saturated(sign_extended(code, 32), bits, in.type().is_signed()) & ones(bits);
  };
  return (x.c << bits | narrowed(x.a)) << bits | narrowed(x.b);
}

constexpr auto kConversionRows = std::to_array<Row>({
    moving({"cvt ANY_INTEGER ANY_INTEGER", "T = S", integer_to_integer}),
    {"cvt sat ANY_INTEGER ANY_INTEGER", "T = S", integer_to_integer},
    {"cvt ROUND ftz? sat? ANY_FLOAT ANY_INTEGER", "T = S", integer_to_float},
    {"cvt INTEGRAL ftz? sat? ANY_INTEGER ANY_FLOAT", "T = S", float_to_integer},
    {"cvt INTEGRAL? sat? f16 f16", "T = S", float_to_float},
    {"cvt INTEGRAL? bf16 bf16", "T = S", float_to_float},
    {"cvt INTEGRAL? ftz? sat? f32 f32", "T = S", float_to_float},
    {"cvt INTEGRAL? sat? f64 f64", "T = S", float_to_float},
    {"cvt f32 bf16", "T = S", [](const Instruction&, Lane& x) { return x.a << 16; }},
    {"cvt ftz? sat? f32|f64 f16|bf16|f32", "T = S", float_to_float},
    {"cvt ROUND ftz? sat? f16|bf16 f32|f64", "T = S", float_to_float},
    {"cvt ROUND ftz? sat? f32 f64", "T = S", float_to_float},
    {"cvt ROUND? f16|bf16 f16|bf16", "T = S", float_to_float},
    {"cvt rn|rz relu? satfinite? f16|bf16|tf32 f32", "t = s", float_to_float},
    {"cvt rna satfinite? tf32 f32", "t = s", float_to_float},
    {"cvt rn|rz relu? satfinite? f16x2|bf16x2 f32", "t = s s", floats_to_pair},
    {"cvt rz|rp satfinite? ue8m0x2 f32", "t = s s", floats_to_scales},
    {"cvt rz|rp satfinite? ue8m0x2 bf16x2", "t = s", floats_to_scales},
    {"cvt rn bf16x2 ue8m0x2", "t = s", floats_to_pair},
    {"cvt rn satfinite relu? SMALL_PAIR f32", "t = s s", floats_to_pair},
    {"cvt rn satfinite relu? SMALL_PAIR f16x2|bf16x2", "t = s", floats_to_pair},
    {"cvt rn relu? f16x2 SMALL_PAIR", "t = s", floats_to_pair},
    {"cvt pack sat u16|s16 s32", "u = u u", pack_integers},
    {"cvt pack sat u8|s8|u4|s4 s32 b32", "u = u u u", pack_integers},
});

}  // namespace

std::span<const Row> conversion_rows() { return kConversionRows; }

}  // namespace ulpscope::ptx
