#pragma once

#include <cstdint>
#include <optional>

#include "tensor/tensor.h"

namespace ulpscope {

// A row or a column, and its relative RMS error.
struct FieldError {
  bool is_row = false;
  int64_t index = 0;
  double error = 0;
};

struct FieldLimits {
  // This limit applies to the columns of a tensor that has only a few columns, and likewise to rows.
  double in_tables = 0;
  double elsewhere = 0;
};

// Returns the row or column whose error is furthest beyond its limit, among those whose values are small compared with
// the whole tensor's. In a large tensor, only a sample of evenly spread rows and columns is read.
std::optional<FieldError> worst_field(const Tensor& reference, const Tensor& port, const FieldLimits& limits);

}  // namespace ulpscope
