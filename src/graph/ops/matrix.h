#pragma once

#include <cstdint>

#include "graph/array.h"
#include "numeric/gemm.h"

namespace ulpscope::ops {

// A row-major matrix that starts at element `offset` of a floating-point array.
Matrix matrix_in(const Array& array, int64_t offset, int64_t rows, int64_t columns);
Product product_in(Array& array, int64_t offset, int64_t columns, bool accumulate = false);

}  // namespace ulpscope::ops
