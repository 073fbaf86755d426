#include "verdict/distributions.h"

#include <cmath>

namespace ulpscope {
namespace {

// Stirling's series, after stepping up to where its first omitted term is below 1e-10. std::lgamma writes to a global.
double log_gamma(double x) {
  double steps = 1;
  while (x < 10) steps *= x++;
  const double r = 1 / (x * x);
  const double series = (1.0 / 12 - r * (1.0 / 360 - r / 1260)) / x;
  return (x - 0.5) * std::log(x) - x + 0.9189385332046727 + series - std::log(steps);
}

// The regularised incomplete beta function, by the continued fraction of DLMF 8.17.22 and Lentz's method.
double incomplete_beta(double x, double a, double b) {
  if (x > (a + 1) / (a + b + 2)) return 1 - incomplete_beta(1 - x, b, a);
  double fraction = 1;
  double upper = 1;
  double lower = 0;
  for (int n = 1; n < 10'000; ++n) {
    const int m = n / 2;
    const double term = n % 2 == 0 ? m * (b - m) : -(a + m) * (a + b + m);
    const double d = term * x / ((a + n - 1) * (a + n));
    lower = 1 / (1 + d * lower);
    upper = 1 + d / upper;
    fraction *= upper * lower;
    if (std::abs(upper * lower - 1) < 1e-12) break;
  }
  const double log_beta = log_gamma(a) + log_gamma(b) - log_gamma(a + b);
  return std::exp(a * std::log(x) + b * std::log1p(-x) - log_beta) / (a * fraction);
}

}  // namespace

double f_upper_point(double tail, double numerator_degrees, double denominator_degrees) {
  // Bisects the logarithm, to a relative error below 1e-7.
  double low = 0;
  double high = 60;
  for (int step = 0; step < 30; ++step) {
    const double middle = (low + high) / 2;
    const double x = denominator_degrees / (denominator_degrees + numerator_degrees * std::exp(middle));
    (incomplete_beta(x, denominator_degrees / 2, numerator_degrees / 2) > tail ? low : high) = middle;
  }
  return std::exp(high);
}

double t_two_sided_point(double tail, double degrees) { return std::sqrt(f_upper_point(tail, 1, degrees)); }

}  // namespace ulpscope
