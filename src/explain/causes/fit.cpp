#include "explain/causes/fit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "base/parallel.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

constexpr int64_t kPart = 1 << 14;

struct FitSums {
  double along = 0;
  double squared_distance = 0;
  double before = 0;
  double after = 0;
  int64_t count = 0;
};

}  // namespace

Fit fit(const Spread& spread, const Array& port, const Array& from, const Array& to) {
  std::vector<FitSums> parts((port.size() + kPart - 1) / kPart);
  parallel_for(port.size(), kPart, [&](int64_t begin, int64_t end) {
    const size_t count = end - begin;
    Array scratch(Element::f64, Format::f64, {3, end - begin});
    const auto room = scratch.writable<double>();
    const auto sigma = spread.sigma().values<double>().subspan(begin, count);
    const auto p = port.read(begin, room.first(count));
    const auto a = from.read(begin, room.subspan(count, count));
    const auto b = to.read(begin, room.last(count));
    FitSums sums;
    // All masked scores are equal.
    const auto value = [&](double x) { return spread.spells_mask(x) ? policy::kMaskLevel : x; };
    for (size_t i = 0; i < count; ++i) {
      const double weight = 1 / sigma[i];
      const double z = (value(p[i]) - value(a[i])) * weight;
      const double d = (value(b[i]) - value(a[i])) * weight;
      if (weight == 0 || !std::isfinite(z)) continue;
      sums.along += z * d;
      sums.squared_distance += d * d;
      sums.before += z * z;
      sums.after += (z - d) * (z - d);
      ++sums.count;
    }
    parts[begin / kPart] = sums;
  });
  FitSums all;
  for (const FitSums& part : parts) {
    all = {all.along + part.along, all.squared_distance + part.squared_distance, all.before + part.before,
           all.after + part.after, all.count + part.count};
  }
  if (!std::isfinite(all.after))
    return {.before = all.before, .after = std::numeric_limits<double>::infinity(), .count = all.count};
  return {all.squared_distance > 0 ? all.along / all.squared_distance : 0, std::sqrt(all.squared_distance), all.before,
          all.after, all.count};
}

double fraction_error(const Spread& spread, const Array& from, const Array& to) {
  const auto sigma = spread.sigma().values<double>();
  const auto exact = spread.exact();
  const int64_t columns = spread.columns();
  // The sums cover only the columns whose copies are kept. If some are left out, the result errs on the large side.
  std::vector<double> weights;
  std::vector<double> centres;
  std::vector<double> scratch(2 * columns);
  double squared_distance = 0;
  for (int64_t first = 0; first < std::ssize(exact); first += columns) {
    const auto a = from.read(first, std::span(scratch).first(columns));
    const auto b = to.read(first, std::span(scratch).last(columns));
    for (int64_t column = 0; column < columns; column += spread.stride()) {
      const int64_t i = first + column;
      const double d = (b[column] - a[column]) / sigma[i];
      const bool counts = std::isfinite(d) && spread.counts(i);
      weights.push_back(counts ? d / sigma[i] : 0);
      centres.push_back(exact[i]);
      squared_distance += counts ? d * d : 0;
    }
  }
  const std::span<const Array> copies = spread.kept_copies();
  std::array<double, kCopies> fractions{};
  parallel_for_each(std::ssize(copies), [&](int64_t copy) {
    const Array wide = copies[copy].as(Element::f64);
    const auto values = wide.values<double>();
    double along = 0;
    for (size_t i = 0; i < weights.size(); ++i) along += weights[i] != 0 ? weights[i] * (values[i] - centres[i]) : 0;
    fractions[copy] = along / squared_distance;
  });
  double variance = 0;
  for (const double fraction : fractions) variance += fraction * fraction / kCopies;
  return std::sqrt(std::max(variance, 1 / squared_distance));
}

}  // namespace ulpscope
