#pragma once

// Layouts made from layouts. Each result is for one shape, and throws if digits cannot describe it.

#include "layout/layout.h"
#include "tensor/shape.h"

namespace ulpscope {

// Packs a tensor of `shape` as `first` and then `second` would. `first` moves whole elements.
Layout compose(const Layout& first, const Layout& second, const Shape& shape);

// Packs a tensor of `packed_shape` as `layout` would unpack it. `layout` moves whole elements.
Layout inverse(const Layout& layout, const Shape& packed_shape);

}  // namespace ulpscope
