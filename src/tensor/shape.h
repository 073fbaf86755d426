#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ulpscope {

// A shape lists extents, outermost first. The empty shape is a scalar.
using Shape = std::vector<int64_t>;

inline constexpr int kMaxRank = 32;
// The limit is far above the size of any real tensor, and low enough that sizes in bytes or bits cannot overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

// Throws on a negative extent, and on a shape that exceeds kMaxRank or kMaxElements.
int64_t element_count(std::span<const int64_t> shape);

// The strides are counted in elements.
std::vector<int64_t> row_major_strides(std::span<const int64_t> shape);

// Returns the coordinates of a row-major index.
std::vector<int64_t> unravel(int64_t index, std::span<const int64_t> shape);

// Formats a shape or a list of coordinates, as in "[2, 33, 1024]".
std::string shape_text(std::span<const int64_t> shape);

// Parses text such as "2x33x1024" or "2,33,1024".
Shape parse_shape(std::string_view text);

}  // namespace ulpscope
