#pragma once

// Between the shape of a plain tensor and that of its packed form.

#include <optional>

#include "layout/layout.h"
#include "tensor/shape.h"

namespace ulpscope {

// The largest shape inside `shape` that is made of whole tiles; it may have no elements.
Shape truncated_shape(const Layout& layout, const Shape& shape);

// Throws, with the count of the values outside whole tiles, unless there are none or the layout pads by itself.
void require_whole_tiles(const Layout& layout, const Shape& shape);

// In words if the layout has `bits`, and otherwise in elements. `shape` is made of whole tiles.
Shape packed_shape(const Layout& layout, const Shape& shape);

// The plain shape, in whole tiles, that packs to `packed`. Nothing if there is none, or it cannot be told.
std::optional<Shape> unpacked_shape(const Layout& layout, const Shape& packed);

}  // namespace ulpscope
