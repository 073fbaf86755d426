#pragma once

// The notation of a Layout's `axes`, `order`, `strides` and `swizzles`, read and checked.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "layout/layout.h"
#include "tensor/shape.h"

namespace ulpscope {

// The size that is written as *.
inline constexpr int64_t kRestOfAxis = 0;
inline constexpr size_t kMaxDigits = 64;

struct Digit {
  std::string name;
  size_t axis = 0;
  int64_t size = 1;
  // The stride is in elements. It is negative if the digit counts down.
  int64_t stride = 1;
};

// The operation "target ^= source" on two digits, which are given by their indices in the list of digits.
struct Swizzle {
  size_t target;
  size_t source;

  bool operator==(const Swizzle&) const = default;
};

struct Digits {
  // The digits are listed axis by axis, the most significant first.
  std::vector<Digit> list;
  // The digits of each stored axis. This is empty if the layout gives strides. Otherwise, each stride in `list` is only
  // a sign.
  std::vector<std::vector<size_t>> order;
  std::vector<Swizzle> swizzles;
};

// Throws if the layout breaks a rule that does not depend on a shape.
Digits parse_digits(const Layout& layout);

// Returns the smallest shape that the layout holds without padding.
Shape tile_shape(const Layout& layout);

}  // namespace ulpscope
