#include "numeric/exact_sum.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <numeric>

namespace ulpscope {
namespace {

// Returns the exact rounding error of `sum`, the f64 sum of x and y (Knuth's TwoSum).
double lost_in(double sum, double x, double y) {
  const double from_y = sum - x;
  return (x - (sum - from_y)) + (y - from_y);
}

}  // namespace

double add_to_odd(double x, double y) {
  const double sum = x + y;
  const double lost = lost_in(sum, x, y);
  if (lost == 0 || !std::isfinite(sum)) return sum;
  const bool rounded_away = std::signbit(lost) != std::signbit(sum);
  return std::bit_cast<double>((std::bit_cast<uint64_t>(sum) - (rounded_away ? 1 : 0)) | 1);
}

double sum_to_odd(std::span<double> terms) {
  if (const double rough = std::accumulate(terms.begin(), terms.end(), 0.0); !std::isfinite(rough)) return rough;
  // Shewchuk's expansion (1997): the first `parts` values have the sum so far, rise in magnitude, and do not overlap.
  size_t parts = 0;
  for (double carried : terms) {
    size_t kept = 0;
    for (const double part : terms.first(parts)) {
      const double sum = carried + part;
      if (const double lost = lost_in(sum, carried, part); lost != 0) terms[kept++] = lost;
      carried = sum;
    }
    terms[kept] = carried;
    parts = kept + 1;
  }
  // Adding from the largest part down, the first inexact addition decides the result: all the remaining parts lie below
  // the last bit of its rounding error.
  double total = 0;
  while (parts > 0) {
    const double part = terms[--parts];
    if (lost_in(total + part, total, part) != 0) return add_to_odd(total, part);
    total += part;
  }
  return total;
}

}  // namespace ulpscope
