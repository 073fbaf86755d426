#pragma once

#include <cstdint>

#include "tensor/tensor.h"

namespace ulpscope {

// Where two tensors of one size would not have the same bits in one format. The sign of a zero counts; the sign and
// the payload of a NaN do not.
struct BitDifferences {
  int64_t count = 0;
  // So many of the unequal values are zeros of opposite signs.
  int64_t zero_signs = 0;
  // Row-major, or -1.
  int64_t first = -1;
};

BitDifferences compare_bits(const Tensor& reference, const Tensor& port);

}  // namespace ulpscope
