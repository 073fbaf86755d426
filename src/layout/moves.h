#pragma once

// Moving whole elements of any format. A `filler` is the code of the elements that nothing moves to.

#include <cstdint>

#include "layout/index_map.h"
#include "tensor/tensor.h"

namespace ulpscope {

// Puts each element in its slot. No two may share one.
Tensor scatter(const IndexMap& map, const Tensor& plain, uint8_t filler = 0);
// Takes each element from its slot. `stored` has at least the map's slots.
Tensor gather(const IndexMap& map, const Tensor& stored);

// Cuts or extends each axis at its end. If the ranks differ, it does that to the flattened tensor.
Tensor resized(const Tensor& tensor, const Shape& shape, uint8_t filler = 0);

}  // namespace ulpscope
