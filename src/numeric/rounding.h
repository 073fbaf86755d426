#pragma once

// The one encoder and the one decoder, a value at a time. convert.h has their fast twins for arrays.

#include <array>
#include <cstdint>
#include <string_view>

#include "numeric/format.h"

namespace ulpscope {

enum class RoundingMode : uint8_t { nearest_even, nearest_away, toward_zero };

// The names that users type, in the order of RoundingMode.
inline constexpr std::array<std::string_view, 3> kRoundingModeNames = {"nearest_even", "nearest_away", "toward_zero"};

struct Rounding {
  RoundingMode mode = RoundingMode::nearest_even;
  // Whether a value beyond the largest finite one, infinity included, becomes that value.
  bool saturate = false;
};

// Rounds once, from f64, and returns the code as it is stored.
//
// - Overflow gives infinity; NaN if the format has no infinity; the largest value if it has neither. Rounding toward
//   zero never makes a finite value overflow.
// - NaN gives the format's quiet NaN with the same sign. A format with no NaN gives the zero of the opposite sign, as
//   ml_dtypes does.
// - -0 stays -0 where the format has one. e8m0 gives NaN for zero and below, and its smallest value on underflow.
// - Integer formats always saturate, and NaN gives 0. Anything but zero is true.
uint64_t encode(double value, Format format, Rounding rounding = {});

// Decoding is exact, except for 64-bit integers beyond 2^53. Bits that are no part of the code are ignored.
double decode(uint64_t code, Format format);

// The value of an integer format's code. u64 codes from 2^63 up wrap around.
int64_t decode_integer(uint64_t code, Format format);

inline double round_to(double value, Format format, Rounding rounding = {}) {
  return decode(encode(value, format, rounding), format);
}

// The gap from |value| to the next larger magnitude on the format's grid. It stops shrinking at the smallest normal
// number, and keeps growing past the largest. 1 for integer formats.
double ulp(double value, Format format);

double max_finite(Format format);
double min_normal(Format format);

}  // namespace ulpscope
