#pragma once

#include <cstdint>

#include "graph/ops/arguments.h"

namespace ulpscope::ops {

// How a kernel slides over the spatial axes of one channel, for convolution and pooling in any number of dimensions.
struct Window {
  // These take the place of an offset for a tap that falls into the padding, or beyond the padding, where `ceil_mode`
  // can reach.
  static constexpr int64_t kPadding = -1;
  static constexpr int64_t kBeyond = -2;

  // Each reads auto_pad, pads, strides, dilations and the like. `x` is the input's shape, with batch and channel axes
  // first.
  static Window sliding(const Call& call, const Shape& x, Shape kernel);
  // Returns the window of a ConvTranspose, whose input is the `positions` and whose result is the `image`.
  static Window spreading(const Call& call, const Shape& x, Shape kernel);

  // Returns the offset in the image of each tap, as [count, taps], for `count` row-major positions from `first`.
  Array offsets(int64_t first, int64_t count) const;

  Shape image;
  Shape positions;
  Shape kernel;
  Integers strides;
  Integers dilations;
  // The padding before each axis comes first, and then the padding after each.
  Integers pads;
};

// Returns [batch, channels, spatial...].
Shape image_shape(int64_t batch, int64_t channels, const Shape& spatial);

}  // namespace ulpscope::ops
