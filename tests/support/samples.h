#pragma once

// Seeded operands that lean on the corners of a summation.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <array>
#include <bit>
#include <cmath>
#include <random>
#include <vector>

#include "numeric/rounding.h"

namespace ulpscope::testing {

enum class Mix : uint8_t {
  ordinary,
  spread,      // Exponents over 50 binades.
  any_finite,  // Every exponent of the format.
  tiny,        // Around the subnormals.
  tiny_products,
  huge,
  full,    // Of one sign, each just under two, so that sums outgrow 32 bits.
  coarse,  // Few bits each, so that sums land on ties.
  cancelling,
  sparse,
  special,  // With infinities and NaNs.
};

inline constexpr std::array kMixes = {Mix::ordinary,      Mix::spread, Mix::any_finite, Mix::tiny,
                                      Mix::tiny_products, Mix::huge,   Mix::full,       Mix::coarse,
                                      Mix::cancelling,    Mix::sparse, Mix::special};

class Samples {
 public:
  explicit Samples(int seed) : engine_(seed) {}

  int below(int limit) { return static_cast<int>(engine_() % limit); }

  std::vector<double> values(Format format, Mix mix, int64_t count, bool positive = false) {
    std::vector<double> result(count);
    for (double& value : result) {
      const double sign = positive || mix == Mix::full || below(2) == 0 ? 1 : -1;
      value = round_to(sign * magnitude(info(format), mix), format, {.saturate = mix != Mix::special});
    }
    return result;
  }

  // Most products of A [m, k] and B [k, n] take back the one before.
  void make_cancel(std::vector<double>& a, std::vector<double>& b, int64_t m, int64_t k, int64_t n) {
    for (int64_t step = 1; step < k; step += 2) {
      if (below(8) == 0) continue;
      for (int64_t i = 0; i < m; ++i) a[i * k + step] = 0 - a[i * k + step - 1];
      for (int64_t j = 0; j < n; ++j) b[step * n + j] = b[(step - 1) * n + j];
    }
  }

 private:
  double magnitude(const FormatInfo& format, Mix mix) {
    const double significand = 1 + std::ldexp(below(1 << 30), -30);
    const int bias = std::min(format.bias, 127);
    switch (mix) {
      case Mix::spread:
      case Mix::cancelling: return std::ldexp(significand, std::min(below(50) - 36, bias - 3));
      case Mix::any_finite: return std::ldexp(significand, below(2 * bias + 12) - bias - 10);
      case Mix::tiny: return std::ldexp(significand, below(3) == 0 ? 0 : 3 - bias - below(format.fraction_bits + 4));
      case Mix::tiny_products:
        return std::ldexp(significand, format.bytes == 4 && format.bits == 32 ? -130 : -bias / 2 - below(12));
      case Mix::huge: return std::ldexp(significand, bias / 2 + 1 - below(4));
      case Mix::full: return 2 - std::ldexp(1, -format.fraction_bits);
      case Mix::coarse: return std::ldexp(1 + below(3), -below(15));
      case Mix::sparse: return below(8) == 0 ? std::ldexp(significand, below(20) - 10) : 0;
      case Mix::special: return below(40) != 0 ? below(4) * significand : below(4) == 0 ? NAN : INFINITY;
      default: return std::ldexp(significand, -below(4));
    }
  }

  std::mt19937 engine_;
};

inline ::testing::AssertionResult same_bits(const std::vector<double>& actual, const std::vector<double>& expected,
                                            bool any_nan = false) {
  for (size_t i = 0; i < expected.size(); ++i) {
    const auto [x, y] = std::array{std::bit_cast<uint64_t>(actual[i]), std::bit_cast<uint64_t>(expected[i])};
    if (x == y || (any_nan && std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    return ::testing::AssertionFailure() << fmt::format("at {}: {:a} ({:x}), not {:a} ({:x})", i, actual[i], x,
                                                        expected[i], y);
  }
  return ::testing::AssertionSuccess();
}

}  // namespace ulpscope::testing
