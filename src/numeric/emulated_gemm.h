#pragma once

#include "numeric/arithmetic.h"
#include "numeric/gemm.h"
#include "numeric/range_loss.h"
#include "numeric/scaling.h"

namespace ulpscope {

// One side of a product. Its values lie on the format's grid already, unless the arithmetic scales that format.
struct Factor {
  Matrix values;
  Format format;
  // The range of the whole tensor that the matrix is taken from. Per-tensor scales are computed from it.
  ValueRange tensor_range;
};

// Computes a matrix product as a port with this arithmetic does. The sums start from zero. The scales are applied
// afterwards, as in a kernel's epilogue, and then the contents of `c` are added if it accumulates. The epilogue works
// in f32, or in f64 if the sums are f64. The operands' overflows and underflows are added to `loss`, unless that is
// null.
void emulated_gemm(const Arithmetic& arithmetic, const Factor& a, const Factor& b, const Product& c,
                   RangeLoss* loss = nullptr);

}  // namespace ulpscope
