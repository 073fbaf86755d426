#pragma once

// Lazy views that cut a tensor along an axis, or join several.

#include <cstdint>
#include <vector>

#include "tensor/tensor.h"

namespace ulpscope {

// The positions `first` to `first + count - 1` of one axis, which must be inside it.
Tensor slice_of(const Tensor& whole, int axis, int64_t first, int64_t count);

// The pieces have one format, and one shape but for that axis.
Tensor joined(std::vector<Tensor> pieces, int axis);

}  // namespace ulpscope
