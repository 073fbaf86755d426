#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "layout/digits.h"
#include "layout/layout.h"
#include "tensor/shape.h"

namespace ulpscope {

// A digit of a flat index: index / unit % size.
struct StrideFactor {
  int64_t unit;
  int64_t size;
  // The stride is negative if the digit counts down.
  int64_t stride;
};

// An index map as a search finds it: with no names, no regard for axes, and digits that may be needlessly small.
struct Factoring {
  // The factors are sorted by rising unit.
  std::vector<StrideFactor> factors;
  // Swizzles join only factors of size 2.
  std::vector<Swizzle> swizzles;
};

// Says which digit of each axis gets the size *. A single shape cannot show which digit grows with the axis, but it is
// usually the slowest.
enum class OpenSizes : uint8_t { none, slowest };

// Rewrites a map in as few digits as the axes of `shape` allow. The digits are named a0, a1, ... from the low end of
// the first axis, and b0, b1, ... in the second. The order is grouped into the axes of `stored_shape` where its digits
// allow.
Layout describe(const Factoring& factoring, const Shape& shape, const Shape& stored_shape = {},
                OpenSizes open_sizes = OpenSizes::none);

}  // namespace ulpscope
