#pragma once

#include "numeric/reduction.h"

namespace ulpscope {

// How many results of a row advance together: enough to hide the latency of a rounding.
inline constexpr int64_t kPanelWidth = 64;

// The SIMD loops under ordered_gemm, for formats with infinities and for every order but `wide`.
void multiply_in_order(const Reduction& reduction, const Matrix& a, const Matrix& b, const Product& c);

}  // namespace ulpscope
