#include "layout/algebra.h"

#include "base/error.h"
#include "layout/index_map.h"
#include "layout/match.h"
#include "layout/packed_shape.h"

namespace ulpscope {
namespace {

IndexMap whole_element_map(const Layout& layout, const Shape& shape) {
  require(layout.bits == 0, "{} packs codes of {} bits, so it can only come last, and has `unpack` for its inverse.",
          layout.name, layout.bits);
  IndexMap map(layout, shape);
  require(std::max(map.size(), map.slot_count()) <= kMostMatched,
          "layouts are combined for at most {} elements, and the shape is {}.", kMostMatched, shape_text(shape));
  return map;
}

// Returns the layout `codes` with the order of `slots` in place of its own.
Layout with_slots(Layout codes, const std::vector<int64_t>& slots, const Shape& shape, const Shape& stored_shape) {
  const std::optional<Factoring> factoring = factor_slots(slots);
  require(factoring.has_value(), "no digits describe {} for the shape {}. Apply its parts one after the other.",
          codes.name, shape_text(shape));
  Layout places = describe(*factoring, shape, stored_shape);
  codes.summary.clear();
  codes.axes = std::move(places.axes);
  codes.order = std::move(places.order);
  codes.strides = std::move(places.strides);
  codes.swizzles = std::move(places.swizzles);
  codes.flat = places.flat;
  return codes;
}

}  // namespace

Layout compose(const Layout& first, const Layout& second, const Shape& shape) {
  require(second.scale == LayoutScale::none, "{} stores scales, and cannot be combined. Pack in two steps.",
          second.name);
  const IndexMap before = whole_element_map(first, shape);
  const IndexMap after(second, before.stored_shape());
  const std::vector<int64_t> later = after.slots();
  std::vector<int64_t> slots = before.slots();
  for (int64_t& slot : slots) slot = later[slot];
  Layout codes = second;
  codes.name = first.name + "+" + second.name;
  return with_slots(codes, slots, shape, after.stored_shape());
}

Layout inverse(const Layout& layout, const Shape& packed_shape) {
  const std::optional<Shape> shape = unpacked_shape(layout, packed_shape);
  require(shape.has_value(), "the shape {} does not tell what {} packed. Use `layout unpack` with --shape.",
          shape_text(packed_shape), layout.name);
  return with_slots({.name = "inverse:" + layout.name}, whole_element_map(layout, *shape).sources(), packed_shape,
                    *shape);
}

}  // namespace ulpscope
