#include "layout/index_map.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/error.h"

namespace ulpscope {
namespace {

using DigitValues = std::array<int64_t, kMaxDigits + 1>;

DigitValues digit_values(int64_t index, const std::vector<Digit>& digits) {
  DigitValues values;
  for (size_t i = digits.size(); i-- > 0; index /= digits[i].size) values[i] = index % digits[i].size;
  return values;
}

bool repeats_along(const Layout& layout, size_t axis) { return layout.axes[axis].find('*') != std::string::npos; }

}  // namespace

bool holds_exactly(const Layout& layout, const Shape& shape) {
  const Shape tile = tile_shape(layout);
  const Shape extents = layout.flat ? Shape{element_count(shape)} : shape;
  if (element_count(shape) == 0 || extents.size() < tile.size()) return false;
  for (size_t axis = 0; axis < tile.size(); ++axis) {
    const int64_t extent = extents[extents.size() - tile.size() + axis];
    if (repeats_along(layout, axis) ? extent % tile[axis] != 0 : extent != tile[axis]) return false;
  }
  return true;
}

Shape padded_shape(const Layout& layout, const Shape& shape) {
  const int64_t size = element_count(shape);
  require(size > 0, "the shape {} has no elements.", shape_text(shape));
  const Shape tile = tile_shape(layout);
  Shape padded = layout.flat ? Shape{size} : shape;
  require(padded.size() >= tile.size(), "{} is for tensors of {} axes, and the shape {} has {}.", layout.name,
          tile.size(), shape_text(shape), shape.size());
  for (size_t axis = 0; axis < tile.size(); ++axis) {
    int64_t& extent = padded[padded.size() - tile.size() + axis];
    require(extent <= tile[axis] || repeats_along(layout, axis),
            "{} holds at most {} along axis {}, and the shape is {}. A digit of size * would repeat it.", layout.name,
            tile[axis], axis, shape_text(shape));
    extent = (extent + tile[axis] - 1) / tile[axis] * tile[axis];
  }
  return element_count(padded) == size ? shape : padded;
}

IndexMap::IndexMap(const Layout& layout, const Shape& shape) : shape_(shape), size_(element_count(shape)) {
  const Digits parsed = parse_digits(layout);
  const Shape tile = tile_shape(layout);
  require(padded_shape(layout, shape) == shape, "{} needs whole tiles of {}, and the shape is {}.", layout.name,
          shape_text(tile), shape_text(shape));
  const Shape extents = layout.flat ? Shape{size_} : shape;
  const std::span leading(extents.data(), extents.size() - tile.size());

  digits_.push_back({.size = element_count(leading)});
  for (Digit digit : parsed.list) {
    if (digit.size == kRestOfAxis) digit.size = extents[leading.size() + digit.axis] / tile[digit.axis];
    digits_.push_back(std::move(digit));
  }
  for (const Swizzle& swizzle : parsed.swizzles) swizzles_.push_back({swizzle.target + 1, swizzle.source + 1});
  set_strides(parsed.order);

  stored_shape_ = parsed.order.size() == 1 ? extents : Shape(leading.begin(), leading.end());
  if (parsed.order.empty()) stored_shape_.push_back(digits_[0].stride);
  if (parsed.order.size() <= 1) return;
  for (const std::vector<size_t>& group : parsed.order) {
    int64_t& extent = stored_shape_.emplace_back(1);
    for (const size_t digit : group) extent *= digits_[digit + 1].size;
  }
}

void IndexMap::set_strides(const std::vector<std::vector<size_t>>& order) {
  int64_t stride = 1;
  for (const std::vector<size_t>& group : order | std::views::reverse) {
    for (const size_t digit : group | std::views::reverse) {
      digits_[digit + 1].stride *= stride;
      stride *= digits_[digit + 1].size;
    }
  }
  for (const Digit& digit : digits_ | std::views::drop(1)) {
    const int64_t reach = element_count(Shape{digit.size - 1, std::abs(digit.stride)});
    slot_count_ += reach;
    if (digit.stride < 0) origin_ += reach;
  }
  digits_[0].stride = slot_count_;
  slot_count_ = element_count(Shape{digits_[0].size, slot_count_});
}

int64_t IndexMap::slot_from(std::span<const int64_t> values) const {
  DigitValues swizzled;
  std::copy_n(values.begin(), digits_.size(), swizzled.begin());
  for (const auto [target, source] : swizzles_) swizzled[target] ^= swizzled[source] & (digits_[target].size - 1);
  int64_t slot = origin_;
  for (size_t i = 0; i < digits_.size(); ++i) slot += swizzled[i] * digits_[i].stride;
  return slot;
}

int64_t IndexMap::slot_of(int64_t index) const { return slot_from(digit_values(index, digits_)); }

int64_t IndexMap::slot(std::initializer_list<int64_t> coordinates) const {
  if (coordinates.size() != shape_.size()) fail("{} is no element of {}.", shape_text(coordinates), shape_text(shape_));
  int64_t index = 0;
  size_t axis = 0;
  for (const int64_t coordinate : coordinates) index = index * shape_[axis++] + coordinate;
  return slot_of(index);
}

void IndexMap::slots(int64_t first, std::span<int64_t> results) const {
  DigitValues values = digit_values(first, digits_);
  int64_t slot = slot_from(values);
  const size_t last = digits_.size() - 1;
  const int64_t stride = digits_[last].stride;
  const bool is_swizzled = !swizzles_.empty();
  for (int64_t done = 0; done < std::ssize(results);) {
    // The last digit runs to its end, and then the others count on like an odometer.
    const int64_t run = is_swizzled ? 1 : std::min(digits_[last].size - values[last], std::ssize(results) - done);
    for (int64_t i = 0; i < run; ++i, slot += stride) results[done + i] = slot;
    done += run;
    values[last] += run;
    for (size_t i = last; i > 0 && values[i] == digits_[i].size; --i) {
      slot += digits_[i - 1].stride - digits_[i].size * digits_[i].stride;
      values[i] = 0;
      ++values[i - 1];
    }
    if (is_swizzled) slot = slot_from(values);
  }
}

std::vector<int64_t> IndexMap::slots() const {
  std::vector<int64_t> results(size_);
  slots(0, results);
  return results;
}

std::vector<int64_t> IndexMap::sources() const {
  std::vector<int64_t> results(slot_count_, -1);
  int64_t index = 0;
  for (const int64_t slot : slots()) results[slot] = index++;
  return results;
}

}  // namespace ulpscope
