#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <numbers>

namespace ulpscope::ptx {

// Returns 2^x with a relative error below 2^-46, which suffices for results of f32 or narrower. It has no branch and no
// call, so a loop over it vectorises.
[[gnu::always_inline]] inline double power_of_two(double x) {
  // Taylor's series, whose first term that is left out is below (ln(2) / 2)^12 / 12!, or 2^-47.
  constexpr auto kTerms = [] {
    std::array<double, 12> terms = {1};
    for (size_t i = 1; i < terms.size(); ++i) terms[i] = terms[i - 1] * std::numbers::ln2 / static_cast<double>(i);
    return terms;
  }();
  // Adding this leaves the nearest whole number in the low bits.
  constexpr double kRounder = 0x1.8p52;
  x = x < -200 ? -200 : x > 200 ? 200 : x;
  const double rounded = x + kRounder;
  const double fraction = x - (rounded - kRounder);
  double sum = 0;
#pragma GCC unroll 12
  for (size_t i = 1; i <= kTerms.size(); ++i) sum = sum * fraction + kTerms[kTerms.size() - i];
  return sum * std::bit_cast<double>((std::bit_cast<uint64_t>(rounded) + 1023) << 52);
}

}  // namespace ulpscope::ptx
