#pragma once

// Conversions between the shape of a plain tensor and that of its packed form.

#include <optional>

#include "layout/layout.h"
#include "tensor/shape.h"

namespace ulpscope {

// Returns the largest shape inside `shape` that is made of whole tiles. It may have no elements.
Shape truncated_shape(const Layout& layout, const Shape& shape);

// Throws, with the count of the values outside whole tiles, unless there are none or the layout pads by itself.
void require_whole_tiles(const Layout& layout, const Shape& shape);

// The packed shape counts words if the layout has `bits`, and otherwise elements. `shape` is made of whole tiles.
Shape packed_shape(const Layout& layout, const Shape& shape);

// Returns the plain shape, in whole tiles, that packs to `packed`. Returns nothing if there is none, or if it is
// ambiguous.
std::optional<Shape> unpacked_shape(const Layout& layout, const Shape& packed);

}  // namespace ulpscope
