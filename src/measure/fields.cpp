#include "measure/fields.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "measure/blocks.h"
#include "measure/sampling.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

struct FieldSquares {
  double values = 0;
  double errors = 0;
  int64_t count = 0;

  void add(double value, double error) { *this = {values + value * value, errors + error * error, count + 1}; }
};

// Returns the columns that are read, as runs of neighbours, because reading a run is far faster than reading its values
// one by one.
std::vector<std::pair<int64_t, int64_t>> sampled_runs(int64_t columns, int64_t most) {
  constexpr int64_t kRun = 256;
  if (columns <= most) return {{0, columns}};
  std::vector<std::pair<int64_t, int64_t>> runs;
  for (const int64_t run : spread_indices((columns + kRun - 1) / kRun, most / kRun))
    runs.emplace_back(run * kRun, std::min(kRun, columns - run * kRun));
  return runs;
}

}  // namespace

std::optional<FieldError> worst_field(const Tensor& reference, const Tensor& port, const FieldLimits& limits) {
  constexpr int64_t kMostRead = 1 << 18;
  const int64_t columns = Blocks(reference.shape()).row_length();
  const int64_t rows = reference.size() / columns;
  if (rows < 2) return std::nullopt;
  const auto runs = sampled_runs(columns, kMostRead / policy::kMostFields);
  std::vector<int64_t> sampled_columns;
  for (const auto& [first, length] : runs) {
    for (int64_t column = first; column < first + length; ++column) sampled_columns.push_back(column);
  }
  const int64_t read = std::ssize(sampled_columns);
  const std::vector<int64_t> sampled = spread_indices(rows, kMostRead / read);
  std::vector<FieldSquares> of_rows(sampled.size());
  std::vector<FieldSquares> of_columns(read);
  FieldSquares all;
  std::vector<double> expected(read);
  std::vector<double> actual(read);
  for (size_t row = 0; row < sampled.size(); ++row) {
    for (int64_t filled = 0; const auto& [first, length] : runs) {
      reference.read(sampled[row] * columns + first, std::span(expected).subspan(filled, length));
      port.read(sampled[row] * columns + first, std::span(actual).subspan(filled, length));
      filled += length;
    }
    for (int64_t column = 0; column < read; ++column) {
      const double error = actual[column] - expected[column];
      if (!std::isfinite(error) || expected[column] < policy::kMaskLevel) continue;
      for (FieldSquares* squares : {&of_rows[row], &of_columns[column], &all}) squares->add(expected[column], error);
    }
  }

  std::optional<FieldError> worst;
  double worst_excess = 1;
  for (const bool is_row : {true, false}) {
    const std::vector<FieldSquares>& lines = is_row ? of_rows : of_columns;
    const double limit = (is_row ? rows : columns) <= policy::kMostFields ? limits.in_tables : limits.elsewhere;
    for (size_t i = 0; i < lines.size(); ++i) {
      const FieldSquares& line = lines[i];
      // Rows and columns with larger values are already measured against their own size by ErrorScale::local.
      const bool is_small =
          4 * line.values / static_cast<double>(line.count) < all.values / static_cast<double>(all.count);
      if (line.count < policy::kShortestLine || !is_small || line.values == 0) continue;
      const double error = std::sqrt(line.errors / line.values);
      if (error <= worst_excess * limit) continue;
      worst_excess = error / limit;
      worst = {is_row, is_row ? sampled[i] : sampled_columns[i], error};
    }
  }
  return worst;
}

}  // namespace ulpscope
