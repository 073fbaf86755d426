#pragma once

// Floating-point operands and results, under an instruction's modifiers.

#include <cfenv>
#include <cstdint>

#include "ptx/program/instruction.h"

namespace ulpscope::ptx {

// The value of the low bits of `code`.
double float_source(uint64_t code, Format format, bool flushes);

// Rounds once, and applies .ftz, .sat, .relu and .satfinite. Unless the format is f64, `value` may have been rounded to
// odd, and a NaN becomes the GPU's only one.
uint64_t float_result(double value, Format format, const Instruction& instruction, bool flushes);

// Returns a + b for float_result. The sum is rounded in `direction` for f64, and otherwise to odd.
double float_sum(double a, double b, Format format, Direction direction);

// The greater or the lesser of two values under .abs, .NaN and .xorsign. -0 is less than +0.
double float_extreme(const Instruction& instruction, bool takes_greater, double a, double b);

// Returns the result of an f64 operation that is rounded in `direction`.
template <typename Operation>
double in_direction(Direction direction, double a, double b, double c, Operation operation) {
  if (direction == Direction::nearest_even) return operation(a, b, c);
  // The volatile accesses keep the arithmetic between the two changes of mode.
  const volatile double sources[] = {a, b, c};
  std::fesetround(direction == Direction::up ? FE_UPWARD : direction == Direction::down ? FE_DOWNWARD : FE_TOWARDZERO);
  const volatile double result = operation(sources[0], sources[1], sources[2]);
  std::fesetround(FE_TONEAREST);
  return result;
}

}  // namespace ulpscope::ptx
