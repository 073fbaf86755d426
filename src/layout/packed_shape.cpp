#include "layout/packed_shape.h"

#include <algorithm>

#include "base/error.h"
#include "layout/index_map.h"
#include "layout/scales.h"

namespace ulpscope {
namespace {

// Each stored axis tells the size of the one open digit in it.
std::optional<Shape> shape_from_stored_axes(const Layout& layout, const Shape& stored) {
  const Digits digits = parse_digits(layout);
  if (digits.order.size() == 1) return stored;
  if (digits.order.empty() || stored.size() < digits.order.size()) return std::nullopt;
  const size_t leading = stored.size() - digits.order.size();
  Shape shape = tile_shape(layout);
  for (size_t axis = 0; axis < digits.order.size(); ++axis) {
    int64_t rest = stored[leading + axis];
    std::vector<size_t> open_axes;
    for (const size_t index : digits.order[axis]) {
      const Digit& digit = digits.list[index];
      if (digit.size == kRestOfAxis) open_axes.push_back(digit.axis);
      rest /= std::max<int64_t>(digit.size, 1);
    }
    if (open_axes.size() > 1) return std::nullopt;
    if (!open_axes.empty()) shape[open_axes[0]] *= rest;
  }
  shape.insert(shape.begin(), stored.begin(), stored.begin() + leading);
  return shape;
}

}  // namespace

Shape truncated_shape(const Layout& layout, const Shape& shape) {
  if (padded_shape(layout, shape) == shape) return shape;
  const Shape tile = tile_shape(layout);
  Shape truncated = layout.flat ? Shape{element_count(shape)} : shape;
  for (size_t axis = 0; axis < tile.size(); ++axis) {
    int64_t& extent = truncated[truncated.size() - tile.size() + axis];
    extent -= extent % tile[axis];
  }
  return truncated;
}

void require_whole_tiles(const Layout& layout, const Shape& shape) {
  const int64_t lost = element_count(shape) - element_count(truncated_shape(layout, shape));
  require(lost == 0 || layout.padding,
          "{} value{} would be lost: {} stores whole tiles of {}, and the shape is {}. Pack with --pad to extend it "
          "to {}.",
          lost, lost == 1 ? "" : "s", layout.name, shape_text(tile_shape(layout)), shape_text(shape),
          shape_text(padded_shape(layout, shape)));
}

Shape packed_shape(const Layout& layout, const Shape& shape) {
  const IndexMap map(layout, shape);
  Shape packed = map.stored_shape();
  if (layout.bits == 0) return packed;
  const int word_bits = info(layout.word).bits;
  if (layout.scale == LayoutScale::tail || packed.back() * layout.bits % word_bits != 0) packed = {map.slot_count()};
  packed.back() = size_with_scales(layout.scale, (packed.back() * layout.bits + word_bits - 1) / word_bits);
  return packed;
}

std::optional<Shape> unpacked_shape(const Layout& layout, const Shape& packed) {
  if (packed.empty() || layout.scale == LayoutScale::tail) return std::nullopt;
  Shape stored = packed;
  if (layout.scale != LayoutScale::none) {
    stored.back() = stored.back() / size_with_scales(layout.scale, kScaleBlock / 4) * kScaleBlock;
  } else if (layout.bits > 0) {
    stored.back() = stored.back() * info(layout.word).bits / layout.bits;
  }
  const std::optional<Shape> shape = shape_from_stored_axes(layout, stored);
  const bool packs_back = shape && holds_exactly(layout, *shape) && packed_shape(layout, *shape) == packed;
  return packs_back ? shape : std::nullopt;
}

}  // namespace ulpscope
