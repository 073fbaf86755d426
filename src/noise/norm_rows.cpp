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

int64_t row_length(const Node& norm, const Shape& shape) {
  const Attributes& attributes = norm.attributes;
  if (norm.is("GroupNormalization")) return element_count(shape) / shape[0] / attributes.integer("num_groups");
  const int64_t axis = norm.axis();
  return element_count(std::span(shape).subspan(axis < 0 ? axis + shape.size() : axis));
}

Array zeros_like(const Array& values) {
  Array zeros(Element::f64, values.declared(), values.shape());
  std::ranges::fill(zeros.writable<double>(), 0);
  return zeros;
}

}  // namespace ulpscope
