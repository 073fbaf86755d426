#pragma once

#include <cstdint>

#include "layout/layout.h"
#include "tensor/tensor.h"

namespace ulpscope {

struct PackOptions {
  // Whether to extend the tensor with zeros to whole tiles.
  bool pad = false;
  // In a layout that stores scales, the values are to be multiplied by this factor.
  double scale = 1;
};

struct Packed {
  Tensor tensor;
  // How many values changed. Only the layouts with block scales round; any other loss throws, with its count.
  int64_t rounded = 0;
};

Packed pack(const Layout& layout, const Tensor& plain, PackOptions options = {});

// `shape` is that of the plain tensor, without padding. Only the size of `packed` matters, not its shape, nor for
// a layout with `bits` the width of its words. A layout with scales gives f32.
Tensor unpack(const Layout& layout, const Tensor& packed, const Shape& shape);

// The sizes of a packed tensor, as it is and as it should be: in bytes if the layout has `bits`, or else in elements.
int64_t stored_size(const Layout& layout, const Tensor& packed);
int64_t stored_size(const Layout& layout, const Shape& whole_tiles);

}  // namespace ulpscope
