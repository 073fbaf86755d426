#include "measure/sampling.h"

#include <algorithm>

namespace ulpscope {

std::vector<int64_t> spread_indices(int64_t size, int64_t count) {
  count = std::min(count, size);
  std::vector<int64_t> indices(count);
  const auto start = [&](int64_t stretch) { return stretch * (size / count) + stretch * (size % count) / count; };
  for (int64_t i = 0; i < count; ++i) {
    indices[i] = start(i) + static_cast<int64_t>(scramble(i) % (start(i + 1) - start(i)));
  }
  return indices;
}

double median(std::span<double> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace ulpscope
