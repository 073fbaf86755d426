#include "tensor/shape.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {

int64_t element_count(std::span<const int64_t> shape) {
  require(shape.size() <= kMaxRank, "a shape has {} axes, and the limit is {}", shape.size(), kMaxRank);
  // Zero extents are left out of the product, so that the strides of an empty tensor cannot overflow either.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("shape {} has a negative extent", shape_text(shape));
    empty = empty || extent == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count) || count > kMaxElements) {
      fail("shape {} is past the limit of 2^48 elements", shape_text(shape));
    }
  }
  return empty ? 0 : count;
}

std::vector<int64_t> row_major_strides(std::span<const int64_t> shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::vector<int64_t> unravel(int64_t index, std::span<const int64_t> shape) {
  std::vector<int64_t> coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0 && index > 0;) {
    coordinates[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return coordinates;
}

std::string shape_text(std::span<const int64_t> shape) {
  std::string text = "[";
  for (const int64_t extent : shape) text += (text.size() > 1 ? ", " : "") + std::to_string(extent);
  return text + "]";
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (size_t at = 0; at <= text.size();) {
    const std::string_view extent = text.substr(at, text.find_first_of("xX,", at) - at);
    const auto [end, error] = std::from_chars(extent.data(), extent.data() + extent.size(), shape.emplace_back());
    require(error == std::errc{} && end == extent.data() + extent.size(),
            "{} is not a shape. Write it as in 2x33x1024.", quote(text));
    at += extent.size() + 1;
  }
  return shape;
}

}  // namespace ulpscope
