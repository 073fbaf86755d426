// Operators that cut, join or pad along axes.

#include <algorithm>
#include <cstring>

#include "graph/ops/families.h"
#include "graph/ops/loops.h"

namespace ulpscope::ops {
namespace {

// Returns the axes that an operand lists, or else the first `count`.
Integers listed_axes(const Call& call, size_t operand, int64_t count) {
  return axes_in(call.has_input(operand) ? call.input(operand).integers() : first_integers(count),
                 call.input(0).rank());
}

Results eval_slice(const Call& call) {
  const Array& x = call.input(0);
  const Integers starts = call.input(1).integers();
  const Integers ends = call.input(2).integers();
  const Integers axes = listed_axes(call, 3, std::ssize(starts));
  const Integers steps = call.has_input(4) ? call.input(4).integers() : Integers(starts.size(), 1);
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "there are {} starts, {} ends, {} axes and {} steps.", starts.size(), ends.size(), axes.size(), steps.size());
  Shape shape = x.shape();
  Integers strides = row_major_strides(shape);
  int64_t offset = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    require(steps[i] != 0, "the step along axis {} is zero.", axes[i]);
    int64_t& extent = shape[axes[i]];
    if (extent == 0) continue;
    // A step that is longer than the axis takes one element, just as the clamped step does.
    const int64_t step = std::clamp(steps[i], -extent, extent);
    const auto bound = [&](int64_t index, int64_t lowest) {
      return std::clamp(index < 0 ? index + extent : index, lowest, step > 0 ? extent : extent - 1);
    };
    const int64_t start = bound(starts[i], 0);
    const int64_t distance = step > 0 ? bound(ends[i], 0) - start : start - bound(ends[i], -1);
    extent = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
    offset += start * strides[axes[i]];
    strides[axes[i]] *= step;
  }
  return only(strided_copy(x, shape, strides, offset));
}

Results eval_split(const Call& call) {
  const Array& x = call.input(0);
  const int axis = axis_of(call, x.rank());
  const int64_t extent = x.shape()[axis];
  Integers lengths = list_argument(call, 1, "split");
  if (lengths.empty()) {
    const int64_t parts = call.attributes().integer("num_outputs", std::ssize(call.node.outputs));
    require(parts > 0 && parts <= kAnyCount, "an axis cannot be split into {} parts.", parts);
    const int64_t length = (extent + parts - 1) / parts;
    for (int64_t i = 0; i < parts; ++i) lengths.push_back(std::clamp<int64_t>(extent - i * length, 0, length));
  }
  int64_t total = 0;
  for (const int64_t length : lengths) total = checked_sum(total, length);
  if (total != extent || std::ranges::min(lengths) < 0 || lengths.size() < call.node.outputs.size()) {
    fail("lengths {} do not split an extent of {} into {} results.", shape_text(lengths), extent,
         call.node.outputs.size());
  }
  Results results(call.node.outputs.size());
  int64_t first = 0;
  for (size_t i = 0; i < results.size(); first += lengths[i++]) results[i] = sliced(x, axis, first, lengths[i]);
  return results;
}

Results eval_concat(const Call& call) {
  const int axis = axis_in(call.attributes().integer("axis"), call.input(0).rank());
  for (size_t i = 1; i < call.inputs.size(); ++i) require(call.has_input(i), "operand {} is missing.", i);
  return only(concatenated(call.inputs, axis));
}

enum class Padding : uint8_t { constant, edge, reflect, wrap };

// Returns the element that stands at `index` of a padded axis, or -1 for the constant.
int64_t padded_position(Padding padding, int64_t index, int64_t extent) {
  if (index >= 0 && index < extent) return index;
  if (padding == Padding::constant) return -1;
  require(extent > 0, "an empty axis can only be padded with a constant.");
  if (padding == Padding::edge || extent == 1) return std::clamp<int64_t>(index, 0, extent - 1);
  const int64_t period = padding == Padding::wrap ? extent : 2 * extent - 2;
  const int64_t phase = (index % period + period) % period;
  return phase < extent ? phase : period - phase;
}

Results eval_pad(const Call& call) {
  Array x = call.input(0);
  const auto padding = static_cast<Padding>(choice_of(call, "mode", {"constant", "edge", "reflect", "wrap"}));
  const Integers pads = call.input(1).integers();
  const Integers axes = listed_axes(call, 3, x.rank());
  require(pads.size() == 2 * axes.size(), "{} axes need {} pads, but there are {}.", axes.size(), 2 * axes.size(),
          pads.size());
  const bool has_fill = call.has_input(2) && call.input(2).size() > 0;
  const Array fill = has_fill ? call.input(2).reshaped({}) : Array::scalar(x.declared(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = pads[i];
    const int64_t after = pads[axes.size() + i];
    if (before == 0 && after == 0) continue;
    const int64_t extent = x.shape()[axes[i]];
    const int64_t padded = checked_sum(checked_sum(extent, before), after);
    require(padded >= 0 && std::min(before, after) >= -kMaxElements, "pads of {} and {} cut more than an extent of {}.",
            before, after, extent);
    // Negative pads cut first, and what is left is then padded.
    const int64_t cut = std::max<int64_t>(-before, 0);
    const int64_t kept = extent - cut + std::min<int64_t>(after, 0);
    Integers positions = first_integers(padded);
    for (int64_t& position : positions) {
      position = padded_position(padding, position - std::max<int64_t>(before, 0), kept);
      if (position >= 0) position += cut;
    }
    x = taken(x, static_cast<int>(axes[i]), positions, fill);
  }
  return only(x);
}

// If an odd number of elements is cut or padded, the larger half is at the end.
Results eval_center_crop_pad(const Call& call) {
  Array x = call.input(0);
  const Attributes& attributes = call.attributes();
  const Integers axes =
      attributes.has("axes") ? axes_in(attributes.integers("axes"), x.rank()) : first_integers(x.rank());
  require_shape(call.input(1), "the shape", {std::ssize(axes)});
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t extent = x.shape()[axes[i]];
    Integers positions = first_integers(call.input(1).values<int64_t>()[i]);
    const int64_t first = (extent - std::ssize(positions)) / 2;
    for (int64_t& position : positions)
      position = position + first < extent ? std::max<int64_t>(position + first, -1) : -1;
    x = taken(x, static_cast<int>(axes[i]), positions, Array::scalar(x.declared(), 0));
  }
  return only(x);
}

Results eval_trilu(const Call& call) {
  const Array& x = call.input(0);
  require_rank(x, "the input", 2);
  const int64_t rows = x.shape()[x.rank() - 2];
  const int64_t columns = x.shape().back();
  const int64_t diagonal = std::clamp(call.has_input(1) ? integer_argument(call, 1) : 0, -rows, columns);
  const bool upper = flag_of(call, "upper", true);
  const size_t width = bytes_of(x.element());
  Array result(x.element(), x.declared(), x.shape());
  std::memset(result.writable_bytes(), 0, x.size() * width);
  for (int64_t row = 0; row * columns < x.size(); ++row) {
    const int64_t edge = std::clamp<int64_t>(row % rows + diagonal + (upper ? 0 : 1), 0, columns);
    const size_t offset = (row * columns + (upper ? edge : 0)) * width;
    std::memcpy(result.writable_bytes() + offset, x.bytes() + offset, (upper ? columns - edge : edge) * width);
  }
  return only(result);
}

using enum Role;
using enum Operands;

constexpr Operator kSlicingRows[] = {
    Operator{"Slice", eval_slice, movement, stored, 3, 5}.in(Family::rearrangement),
    Operator{"Split", eval_split, movement, stored, 1, 2, kAnyCount, "axis split num_outputs"}.in(
        Family::rearrangement),
    {"Concat", eval_concat, movement, working, 1, kAnyCount, 1, "axis"},
    {"Pad", eval_pad, movement, working, 2, 4, 1, "mode"},
    {"CenterCropPad", eval_center_crop_pad, movement, stored, 2, 2, 1, "axes"},
    {"Trilu", eval_trilu, movement, stored, 1, 2, 1, "upper"},
};

}  // namespace

std::span<const Operator> slicing_operators() { return kSlicingRows; }

}  // namespace ulpscope::ops
