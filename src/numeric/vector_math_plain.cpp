#include <algorithm>
#include <cmath>

#include "numeric/math_constants.h"
#include "numeric/vector_math.h"

namespace ulpscope {
namespace {

using namespace math;

double polynomial(std::span<const double> terms, double x) {
  double odd = terms[0];
  double even = terms[1];
  for (size_t i = 2; i < terms.size(); i += 2) {
    odd = std::fma(odd, x * x, terms[i]);
    even = std::fma(even, x * x, terms[i + 1]);
  }
  return std::fma(odd, x, even);
}

// exp(x) = 2^exponent (1 + fraction).
struct Exponential {
  int exponent;
  double fraction;
};

Exponential split_exponential(double x) {
  const double n = std::nearbyint(x * std::numbers::log2e);
  const double r = std::fma(n, -kLn2Low, std::fma(n, -kLn2High, x));
  return {static_cast<int>(n), std::fma(r * r, polynomial(kExpRemainder, r), r)};
}

double exp_of(double x) {
  if (x < kExpLowest) return 0;
  const auto [exponent, fraction] = split_exponential(std::min(x, kExpHighest));
  return std::ldexp(1 + fraction, exponent);
}

double tanh_of(double x) {
  const auto [exponent, fraction] = split_exponential(2 * std::min(std::abs(x), kTanhLimit));
  const double scale = std::ldexp(1, exponent);
  const double growth = std::fma(scale, fraction, scale - 1);
  return std::copysign(growth / (growth + 2), x);
}

double sigmoid_of(double x) {
  const double decay = exp_of(-std::abs(x));
  return (x < 0 ? decay : 1) / (1 + decay);
}

double erf_near_zero(double x) { return std::fma(x, polynomial(kErfNearZero, x * x), x); }

// gain * erfc(z), where z^2 = a b. The exponential magnifies an error in z^2 by z^2, so the product is kept exactly.
double scaled_erfc(double gain, double z, double a, double b) {
  const double inverse = 1 / (z + kErfcPivot);
  const double factor = polynomial(kErfcTail, (z - kErfcPivot) * inverse) * inverse * gain;
  const double square = a * b;
  return std::fma(std::fma(-a, b, square), factor, factor) * exp_of(-square);
}

double erf_of(double x) {
  const double z = std::min(std::abs(x), kErfcLimit);
  return z < 1 ? erf_near_zero(x) : std::copysign(1 - scaled_erfc(1, z, z, z), x);
}

double gelu_of(double x) {
  const double size = std::min(std::abs(x), kErfcLimit / kSqrtHalf);
  const double z = size * kSqrtHalf;
  if (z < 1) return x * 0.5 * (1 + erf_near_zero(x * kSqrtHalf));
  const double tail = scaled_erfc(size * 0.5, z, size * 0.5, size);
  return x < 0 ? -tail : x - tail;
}

}  // namespace

double plain_function(Unary function, double value) {
  if (std::isnan(value)) return value;
  switch (function) {
    case Unary::exp: return exp_of(value);
    case Unary::tanh: return tanh_of(value);
    case Unary::sigmoid: return sigmoid_of(value);
    case Unary::erf: return erf_of(value);
    case Unary::gelu: return gelu_of(value);
    case Unary::sqrt: return std::sqrt(value);
  }
  __builtin_unreachable();
}

}  // namespace ulpscope
