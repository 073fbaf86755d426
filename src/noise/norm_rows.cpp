#include "noise/norm_rows.h"

#include <algorithm>

namespace ulpscope {

std::vector<Moments> row_moments(std::span<const double> values, int64_t length) {
  std::vector<Moments> moments(values.size() / length);
  for (size_t row = 0; row < moments.size(); ++row) {
    Moments& of_row = moments[row];
    for (const double x : values.subspan(row * length, length)) of_row.mean += x;
    of_row.mean /= static_cast<double>(length);
    for (const double x : values.subspan(row * length, length))
      of_row.variance += (x - of_row.mean) * (x - of_row.mean);
    of_row.variance /= static_cast<double>(length);
  }
  return moments;
}

}  // namespace ulpscope
