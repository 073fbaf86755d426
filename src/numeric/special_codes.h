#pragma once

#include <cstdint>

#include "numeric/format.h"
#include "numeric/rounding.h"

namespace ulpscope {

// What the encoder gives for values off a floating-point format's grid, as codes without padding.
struct SpecialCodes {
  uint64_t sign_bit;
  uint64_t zero_sign;  // The sign bit if the format has -0, else 0.
  uint64_t nan;
  uint64_t nan_sign;  // A negative NaN flips these bits of `nan`.
  uint64_t infinity;  // The code for an infinite value, before its sign is added.
  uint64_t overflow;  // The code for a finite value that is too large, before its sign is added.
};

constexpr SpecialCodes special_codes(const FormatInfo& format, Rounding rounding) {
  const uint64_t largest = format.max_code();
  const uint64_t sign_bit = format.is_bare_exponent() ? 0 : uint64_t{1} << (format.bits - 1);
  // The code after the largest is infinity or NaN, or else, as the sign bit alone, the NaN of an fnuz format.
  const uint64_t next = largest + 1;
  const bool unsigned_zero = format.non_finite == NonFinite::nan_negative_zero;
  const uint64_t infinity = rounding.saturate || format.non_finite == NonFinite::none ? largest : next;
  return {
      .sign_bit = sign_bit,
      .zero_sign = unsigned_zero ? 0 : sign_bit,
      .nan = format.non_finite == NonFinite::ieee ? next | (uint64_t{1} << (format.fraction_bits - 1)) : next,
      .nan_sign = unsigned_zero ? 0 : sign_bit,
      .infinity = infinity,
      .overflow = rounding.mode == RoundingMode::toward_zero ? largest : infinity,
  };
}

}  // namespace ulpscope
