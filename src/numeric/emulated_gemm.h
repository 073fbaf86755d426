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
  // For scales: that of the tensor that the matrix is taken from.
  ValueRange tensor_range;
};

// A matrix product as a port with this arithmetic computes it. The sums start from zero. Scales, and what `c` holds if
// it accumulates, are applied afterwards in f32, as in a kernel's epilogue; in f64 if the sums are.
// What scaling and rounding cost the operands is added to `loss`, unless that is null.
void emulated_gemm(const Arithmetic& arithmetic, const Factor& a, const Factor& b, const Product& c,
                   RangeLoss* loss = nullptr);

}  // namespace ulpscope
