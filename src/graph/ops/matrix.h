#pragma once

#include <cstdint>

#include "graph/array.h"
#include "graph/graph.h"
#include "numeric/gemm.h"

namespace ulpscope::ops {

// Returns a view of the row-major matrix that starts at element `offset` of a floating-point array.
Matrix matrix_in(const Array& array, int64_t offset, int64_t rows, int64_t columns);
Product product_in(Array& array, int64_t offset, int64_t columns, bool accumulate = false);

// Returns the axis of the first operand along which a MatMul or a Gemm sums. `rank` is that operand's rank.
int summed_axis(const Node& node, int rank);

}  // namespace ulpscope::ops
