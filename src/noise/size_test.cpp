#include "noise/size_test.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "noise/random.h"
#include "verdict/decide.h"
#include "verdict/distributions.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// A sample of this size is enough to tell few independent elements from many.
constexpr int64_t kSampleSize = 1024;

double rms_limit(double effective_count, double false_alarm_rate, double least) {
  // From here on the F point is below any `least`, and slow to compute.
  const double count = std::min(effective_count, 200.0);
  return std::max(least, std::sqrt(f_upper_point(false_alarm_rate, count, count * kCopies)));
}

// Sums over the elements that count.
struct ScoreTotals {
  std::vector<double> row_squares;
  std::vector<double> column_squares;
  double count = 0;
  double squared_scores = 0;
  double largest_score = 0;
  double squared_sigmas = 0;
  double squared_values = 0;
};

ScoreTotals total_up(const Spread& spread, const Array& port) {
  const auto exact = spread.exact();
  const auto sigma = spread.sigma().values<double>();
  const int64_t columns = spread.columns();
  std::vector<double> row_squares(std::ssize(exact) / columns);
  ScoreTotals all{.column_squares = std::vector<double>(columns)};
  const auto add_row = [&](int64_t row, std::span<const double> values, ScoreTotals& part) {
    double row_sum = 0;
    for (int64_t column = 0; column < columns; ++column) {
      const int64_t i = row * columns + column;
      const double z = std::abs(values[column] - exact[i]) / sigma[i];
      if (!std::isfinite(z) || std::isinf(sigma[i]) || spread.is_same_mask(i, values[column])) continue;
      row_sum += z * z;
      part.column_squares[column] += z * z;
      part.count += 1;
      part.largest_score = std::max(part.largest_score, z);
      part.squared_sigmas += sigma[i] * sigma[i];
      part.squared_values += exact[i] * exact[i];
    }
    part.squared_scores += row_squares[row] = row_sum;
  };
  for (const ScoreTotals& part : sum_rows_in_parts(spread, port, all, add_row)) {
    for (int64_t column = 0; column < columns; ++column) all.column_squares[column] += part.column_squares[column];
    all.count += part.count;
    all.squared_scores += part.squared_scores;
    all.largest_score = std::max(all.largest_score, part.largest_score);
    all.squared_sigmas += part.squared_sigmas;
    all.squared_values += part.squared_values;
  }
  all.row_squares = std::move(row_squares);
  return all;
}

// Returns the indices that count among `first`, `first + stride`, ...: all of them, or else one from each of
// kSampleSize equal ranges.
std::vector<int64_t> sample(const Spread& spread, int64_t first, int64_t stride, int64_t count) {
  std::vector<int64_t> indices;
  const int64_t ranges = std::min(count, kSampleSize);
  for (int64_t range = 0; range < ranges; ++range) {
    const int64_t begin = range * count / ranges;
    const auto offset = static_cast<int64_t>(Seed().then(range).bits() % ((range + 1) * count / ranges - begin));
    int64_t index = first + (begin + offset) * stride;
    // Along a row, the nearest column whose copies are kept will do.
    if (stride == 1) index -= index % spread.columns() % spread.stride();
    if (spread.counts(index)) indices.push_back(index);
  }
  return indices;
}

// Applies the test of the RMS z to each row or each column. The false alarm rate is divided among them.
std::optional<BadLine> find_bad_line(const Spread& spread, std::span<const double> squares, bool is_row) {
  const int64_t lines = std::ssize(squares);
  const int64_t length = std::ssize(spread.exact()) / lines;
  const int64_t worst = std::ranges::max_element(squares) - squares.begin();
  const double rms = std::sqrt(squares[worst] / static_cast<double>(length));
  if (lines == 1 || length < policy::kShortestLine || rms <= policy::kLineLimit) return std::nullopt;
  const auto indices = is_row ? sample(spread, worst * length, 1, length) : sample(spread, worst, lines, length);
  // The effective count is halved, because the worst line is apt to be one whose count the copies overestimate.
  const double count = std::max(1.0, spread.effective_count(indices) / 2);
  const double limit = rms_limit(count, policy::kFalseAlarmRate / static_cast<double>(lines), policy::kLineLimit);
  return rms > limit ? std::optional(BadLine{is_row, worst, rms, limit}) : std::nullopt;
}

}  // namespace

SizeTest test_size(const Spread& spread, const Array& port) {
  const ScoreTotals totals = total_up(spread, port);
  SizeTest test{.rms_z_limit = policy::kRmsLimit, .max_z_limit = policy::kMaxLimit};
  if (totals.count == 0) return test;
  test.expected_error = totals.squared_values > 0 ? std::sqrt(totals.squared_sigmas / totals.squared_values) : 0;
  test.rms_z = std::sqrt(totals.squared_scores / totals.count);
  const double independent = spread.effective_count(sample(spread, 0, 1, port.size()));
  test.rms_z_limit = rms_limit(independent, policy::kFalseAlarmRate, policy::kRmsLimit);
  test.is_unlikely = totals.count < policy::kShortestLine && test.rms_z > policy::kRmsLimit &&
                     test.rms_z > rms_limit(independent, policy::kUnlikelyRate, policy::kRmsLimit);
  test.max_z = totals.largest_score;
  test.max_z_limit = t_two_sided_point(policy::kFalseAlarmRate / totals.count, kCopies);
  if (!exceeds_limits(test)) test.bad_line = find_bad_line(spread, totals.row_squares, true);
  if (!exceeds_limits(test)) test.bad_line = find_bad_line(spread, totals.column_squares, false);
  return test;
}

}  // namespace ulpscope
