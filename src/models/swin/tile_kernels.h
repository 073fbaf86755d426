#pragma once

#include <cstdint>

#include "numeric/gemm.h"

namespace ulpscope::swin {

// A Tile has room for this many values after its last, so that a loop may end on a whole SIMD vector.
inline constexpr int64_t kTileSlack = 32;

// For each `block` values of k in turn, d = f16(the f64 sum of d and the products, from +0). All values are f64, and
// those of a row of `a` are adjacent.
void multiply_add_in_f64(int block, const Matrix& a, const Matrix& b, const Product& d);

}  // namespace ulpscope::swin
