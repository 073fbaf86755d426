#include "ptx/instructions/floats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

#include "numeric/exact_sum.h"
#include "numeric/rounding.h"
#include "numeric/special_values.h"

namespace ulpscope::ptx {
namespace {

double without_subnormal(double value, Format format) {
  return std::abs(value) < min_normal(format) ? std::copysign(0.0, value) : value;
}

uint64_t encode_in_direction(double value, Format format, Direction direction, bool saturate) {
  if (direction == Direction::nearest_even) return encode(value, format, {RoundingMode::nearest_even, saturate});
  if (direction == Direction::nearest_away) return encode(value, format, {RoundingMode::nearest_away, saturate});
  const uint64_t cut = encode(value, format, {RoundingMode::toward_zero, saturate});
  const bool goes_outward = direction == (value < 0 ? Direction::down : Direction::up);
  return goes_outward && decode(cut, format) != value ? cut + 1 : cut;
}

// Whether the value is below the least normal one after rounding to the format's full precision. Doubling it first
// keeps that precision. An H200 flushes such a result even where gradual underflow would round it up to a normal one.
bool is_tiny(double value, Format format, Direction direction) {
  if (std::abs(value) >= min_normal(format)) return false;
  return std::abs(decode(encode_in_direction(2 * value, format, direction, false), format)) < 2 * min_normal(format);
}

}  // namespace

double float_source(uint64_t code, Format format, bool flushes) {
  const double value = decode(code, format);
  return flushes ? without_subnormal(value, format) : value;
}

uint64_t float_result(double value, Format format, const Instruction& instruction, bool flushes) {
  if (instruction.has(Flag::sat)) value = value > 0 ? std::min(value, 1.0) : 0;
  if (instruction.has(Flag::relu) && value <= 0) value = 0;
  if (format == Format::f64) return std::bit_cast<uint64_t>(value);
  if (std::isnan(value)) return ones(info(format).bits - 1) << info(format).padding_bits();
  if (flushes && is_tiny(value, format, instruction.rounding)) value = std::copysign(0.0, value);
  return encode_in_direction(value, format, instruction.rounding, instruction.has(Flag::satfinite));
}

double float_extreme(const Instruction& instruction, bool takes_greater, double a, double b) {
  const bool is_negative = instruction.has(Flag::xorsign) && std::signbit(a) != std::signbit(b);
  if (instruction.has(Flag::abs)) std::tie(a, b) = std::pair(std::abs(a), std::abs(b));
  if (instruction.has(Flag::nan) && std::isunordered(a, b)) return kNan;
  const bool a_is_less = a < b || (a == b && std::signbit(a));
  const double chosen = std::isnan(a) ? b : std::isnan(b) || a_is_less != takes_greater ? a : b;
  return is_negative ? -chosen : chosen;
}

double float_sum(double a, double b, Format format, Direction direction) {
  if (format == Format::f64) return in_direction(direction, a, b, 0, [](double x, double y, double) { return x + y; });
  // Rounded down, an exact zero is negative unless both terms are +0.
  return direction == Direction::down ? -add_to_odd(-a, -b) : add_to_odd(a, b);
}

}  // namespace ulpscope::ptx
