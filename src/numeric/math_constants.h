#pragma once

// Shared by vector_math.cpp and its plain twin. Polynomials start with the highest power, and have an even number of
// terms: they are evaluated as two interleaved chains, which halves the latency.

#include <array>
#include <numbers>

namespace ulpscope::math {

// ln 2 in two parts. A fused multiply-add takes a whole multiple of the first off an argument of exp exactly.
inline constexpr double kLn2High = std::numbers::ln2;
inline constexpr double kLn2Low = 2.3190468138462996e-17;
// Below and above these arguments, exp is 0 and infinity in f64.
inline constexpr double kExpLowest = -746;
inline constexpr double kExpHighest = 710;
// Beyond these arguments, tanh is 1 and erfc is 0 in f64.
inline constexpr double kTanhLimit = 20;
inline constexpr double kErfcLimit = 28;
inline constexpr double kErfcPivot = 3;
inline constexpr double kSqrtHalf = std::numbers::sqrt2 / 2;

// (exp(r) - 1 - r) / r^2 by Taylor's series. For |r| <= ln 2 / 2 the first term left out of exp(r) is below 2^-57.
inline constexpr std::array kExpRemainder = [] {
  std::array<double, 12> terms{};
  double factorial = 1;
  for (size_t i = 0; i < terms.size(); ++i) terms[terms.size() - 1 - i] = 1 / (factorial *= static_cast<double>(i + 2));
  return terms;
}();

// These two come from scripts/fit_error_function.py. With p = kErfcPivot:
//   erf(x) = x + x kErfNearZero(x^2) for |x| < 1;
//   erfc(x) = exp(-x^2) kErfcTail((x - p) / (x + p)) / (x + p) from 1 to kErfcLimit.

// This polynomial is off by at most 7.4e-18 before its coefficients are rounded.
inline constexpr std::array kErfNearZero = {-7.795898827002142e-10, 1.3720064546777686e-08, -1.6208483801871705e-07,
                                            1.6447424703317362e-06, -1.492473690741966e-05, 0.00012055294904839707,
                                            -0.0008548325975389692, 0.0052239776071164225,  -0.02686617064323777,
                                            0.11283791670945006,    -0.37612638903183543,   0.12837916709551256};
// This polynomial is off by at most 8.5e-18 before its coefficients are rounded.
inline constexpr std::array kErfcTail = {
    -5.682981840514271e-09, 1.1223211577856124e-07, -2.122157358448551e-07, -4.76951213966825e-07,
    1.0128141777893936e-06, 2.794230670962226e-06,  -4.761140034717217e-06, -1.7476752713732984e-05,
    3.0401769456954556e-05, 0.00010756219941106927, -0.0002767784171779777, -0.0005483097329071158,
    0.003034062051304167,   -0.0012124166263509477, -0.026827234626807733,  0.11952776128729868,
    -0.3104672619005186,    0.5902283571041015,     -0.883394453169884,     1.0740069070883398};

}  // namespace ulpscope::math
