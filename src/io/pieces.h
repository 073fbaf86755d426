#pragma once

// Lazy views that cut a tensor along an axis, or join several.

#include <cstdint>
#include <vector>

#include "tensor/tensor.h"

namespace ulpscope {

// Returns the positions `first` to `first + count - 1` along one axis. They must lie inside the tensor.
Tensor slice_of(const Tensor& whole, int axis, int64_t first, int64_t count);

// Concatenates pieces that have the same format, and the same shape except along `axis`.
Tensor joined(std::vector<Tensor> pieces, int axis);

}  // namespace ulpscope
