// Measures a stage's actual error, relative to the size of its values and relative to their variation.

#include <algorithm>
#include <cmath>

#include "measure/sampling.h"
#include "noise/size_test.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

bool is_measurable(const Spread& spread, int64_t i) { return std::isfinite(spread.exact()[i]) && !spread.is_masked(i); }

// What errors are measured against. The signal is the distance from the column's mean, since a channel with a large
// constant offset carries little information. A single row, or rows that repeat, have only their size.
struct SignalScales {
  std::vector<double> column_means;
  // No element's size or signal counts as less than these.
  double least_size = 0;
  double least_signal = 0;
  double median_sigma_ratio = 0;
  double squared_size = 0;
  double squared_signal = 0;
};

SignalScales scales_of(const Spread& spread) {
  constexpr int64_t kSampled = 1024;
  struct ColumnSums {
    std::vector<double> values;
    std::vector<double> squares;
    std::vector<double> counts;
  };
  const auto exact = spread.exact();
  const int64_t columns = spread.columns();
  // Each column's sums are taken from its first value, so that a large mean does not cancel its variance.
  std::vector<double> origins(columns);
  for (int64_t column = 0; column < columns; ++column)
    origins[column] = is_measurable(spread, column) ? exact[column] : 0;
  ColumnSums all{std::vector<double>(columns), std::vector<double>(columns), std::vector<double>(columns)};
  const auto add_row = [&](int64_t row, std::span<const double> values, ColumnSums& part) {
    for (int64_t column = 0; column < columns; ++column) {
      if (!is_measurable(spread, row * columns + column)) continue;
      const double value = values[column] - origins[column];
      part.values[column] += value;
      part.squares[column] += value * value;
      part.counts[column] += 1;
    }
  };
  for (const ColumnSums& part : sum_rows_in_parts(spread, spread.exact_array(), all, add_row)) {
    for (int64_t column = 0; column < columns; ++column) {
      all.values[column] += part.values[column];
      all.squares[column] += part.squares[column];
      all.counts[column] += part.counts[column];
    }
  }
  SignalScales scales{.column_means = std::vector<double>(columns)};
  double count = 0;
  for (int64_t column = 0; column < columns; ++column) {
    if (all.counts[column] == 0) continue;
    const double shift = all.values[column] / all.counts[column];
    const double mean = scales.column_means[column] = origins[column] + shift;
    const double variation = std::max(all.squares[column] - shift * all.values[column], 0.0);
    scales.squared_signal += variation;
    scales.squared_size += variation + mean * mean * all.counts[column];
    count += all.counts[column];
  }

  std::vector<double> sizes;
  std::vector<double> distances;
  std::vector<double> sigmas;
  for (const int64_t i : spread_indices(std::ssize(exact), kSampled)) {
    if (!is_measurable(spread, i)) continue;
    const double distance = std::abs(exact[i] - scales.column_means[i % columns]);
    if (distance > 1e-9 * std::abs(exact[i])) distances.push_back(distance);
    if (exact[i] != 0) sizes.push_back(std::abs(exact[i]));
    sigmas.push_back(spread.sigma().at(i));
  }
  if (2 * distances.size() <= sigmas.size()) {
    distances = sizes;
    std::ranges::fill(scales.column_means, 0);
    scales.squared_signal = scales.squared_size;
  }
  const auto least_of = [&](std::span<double> sample, double squares) {
    return std::max(median(sample), policy::kSmallestScale * std::sqrt(squares / std::max(count, 1.0)));
  };
  scales.least_size = least_of(sizes, scales.squared_size);
  scales.least_signal = least_of(distances, scales.squared_signal);
  if (!distances.empty()) scales.median_sigma_ratio = median(sigmas) / median(distances);
  return scales;
}

// Sums of squares, both unscaled and divided by each element's own scale.
struct ScaledErrorSums {
  double count = 0;
  double errors = 0;
  double sigmas = 0;
  double errors_by_size = 0;
  double errors_by_signal = 0;
  double sigmas_by_signal = 0;
};

// An error of zero gives 0, even if `whole` is zero too.
double root_of_ratio(double squares, double whole) { return squares == 0 ? 0 : std::sqrt(squares / whole); }

}  // namespace

WorstRow measure_error(const Spread& spread, const Array& port, SizeTest& size) {
  const SignalScales scales = scales_of(spread);
  const auto exact = spread.exact();
  const auto sigma = spread.sigma().values<double>();
  const int64_t columns = spread.columns();
  // This keeps the reciprocals finite where all values are zero.
  constexpr double kTiny = 1e-100;
  const double least_size = std::max(scales.least_size, kTiny);
  const double least_signal = std::max(scales.least_signal, kTiny);
  std::vector<double> row_errors(std::ssize(exact) / columns);
  const auto add_row = [&](int64_t row, std::span<const double> values, ScaledErrorSums& part) {
    ScaledErrorSums own = part;
    double row_sum = 0;
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t i = row * columns + column;
      const double error = values[column] - exact[i];
      if (!std::isfinite(error) || spread.is_masked(i)) continue;
      const double by_size = error / std::max(std::abs(exact[i]), least_size);
      const double weight = 1 / std::max(std::abs(exact[i] - scales.column_means[column]), least_signal);
      row_sum += by_size * by_size;
      own.count += 1;
      own.errors += error * error;
      own.sigmas += sigma[i] * sigma[i];
      own.errors_by_signal += error * weight * error * weight;
      own.sigmas_by_signal += sigma[i] * weight * sigma[i] * weight;
    }
    own.errors_by_size += row_sum;
    row_errors[row] = std::sqrt(row_sum / static_cast<double>(columns));
    part = own;
  };
  ScaledErrorSums all;
  for (const ScaledErrorSums& part : sum_rows_in_parts(spread, port, all, add_row)) {
    all = {all.count + part.count,
           all.errors + part.errors,
           all.sigmas + part.sigmas,
           all.errors_by_size + part.errors_by_size,
           all.errors_by_signal + part.errors_by_signal,
           all.sigmas_by_signal + part.sigmas_by_signal};
  }

  // A ratio of RMS values is dominated by the largest elements, and a mean of ratios by the many small ones. The larger
  // of the two is reported.
  size.error.of_size =
      std::max(root_of_ratio(all.errors, scales.squared_size), root_of_ratio(all.errors_by_size, all.count));
  size.error.of_signal =
      std::max(root_of_ratio(all.errors, scales.squared_signal), root_of_ratio(all.errors_by_signal, all.count));
  size.expected_of_signal = std::max({root_of_ratio(all.sigmas, scales.squared_signal),
                                      root_of_ratio(all.sigmas_by_signal, all.count), scales.median_sigma_ratio});
  const auto worst = std::ranges::max_element(row_errors);
  if (columns >= policy::kShortestLine) size.error.of_row = *worst;
  size.unexplained = size.error;
  return {worst - row_errors.begin(),
          std::ranges::count_if(row_errors, [&](double error) { return error > size.ceiling; })};
}

}  // namespace ulpscope
