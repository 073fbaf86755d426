#pragma once

#include <cstdint>
#include <optional>

#include "tensor/tensor.h"

namespace ulpscope {

// A row or a column, and its relative RMS error.
struct Field {
  bool is_row = false;
  int64_t index = 0;
  double error = 0;
};

struct FieldLimits {
  // For a tensor of a few long columns, or of a few long rows.
  double in_tables = 0;
  double elsewhere = 0;
};

// The row or column that is furthest beyond its limit, among those that are small beside the whole tensor. Of a large
// tensor, evenly spread rows are read.
std::optional<Field> worst_field(const Tensor& reference, const Tensor& port, const FieldLimits& limits);

}  // namespace ulpscope
