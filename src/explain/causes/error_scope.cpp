#include "explain/causes/error_scope.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "verdict/policy.h"

namespace ulpscope {

std::optional<ErrorScope> ErrorScope::of(const MeasuredStage& measured) {
  const Spread& spread = measured.spread;
  const auto port = measured.port.values<double>();
  const auto sigma = spread.sigma().values<double>();
  const int64_t columns = spread.columns();
  const int64_t rows = std::ssize(port) / columns;
  std::vector<double> by_row(rows);
  std::vector<double> by_column(columns);
  for (int64_t i = 0; i < std::ssize(port); ++i) {
    const double z = spread.counts(i) ? (port[i] - spread.exact()[i]) / sigma[i] : 0;
    by_row[i / columns] += z * z / static_cast<double>(columns);
    by_column[i % columns] += z * z / static_cast<double>(rows);
  }
  std::optional<ErrorScope> narrowest;
  double least_fraction = 1;
  for (const bool is_rows : {true, false}) {
    // A change could be fitted to any few values, if it were free to choose them.
    if ((is_rows ? columns : rows) < policy::kShortestLine) continue;
    std::vector<char> lines;
    for (const double square : is_rows ? by_row : by_column)
      lines.push_back(square <= policy::kRmsLimit * policy::kRmsLimit ? 0 : 1);
    const double fraction = static_cast<double>(std::ranges::count(lines, 1)) / static_cast<double>(lines.size());
    if (fraction == 0 || fraction >= least_fraction) continue;
    least_fraction = fraction;
    narrowest = ErrorScope(is_rows, columns, std::move(lines));
  }
  return narrowest;
}

std::optional<int64_t> ErrorScope::first_row(const Shape& shape) const {
  Shape extents = shape;
  std::erase(extents, 1);
  if (!is_rows_ || extents.size() < 2) return std::nullopt;
  const int64_t height = extents.end()[-2];
  int64_t first = height;
  for (int64_t row = 0; row < std::ssize(lines_); ++row)
    first = lines_[row] != 0 ? std::min(first, row % height) : first;
  return first;
}

std::string ErrorScope::text() const {
  return fmt::format("{} of the {} {}", std::ranges::count(lines_, 1), lines_.size(), is_rows_ ? "rows" : "columns");
}

}  // namespace ulpscope
