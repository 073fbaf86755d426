#include "graph/ops/window.h"

#include <algorithm>
#include <utility>

#include "graph/own_attributes.h"

namespace ulpscope::ops {
namespace {

enum class AutoPad : uint8_t { none, same_upper, same_lower, valid };

// This limit keeps sums and products of two settings from overflowing.
constexpr int64_t kLargestSetting = int64_t{1} << 30;

Integers checked(std::string_view name, Integers values, size_t count, int64_t lowest) {
  const auto suits = [lowest](int64_t value) { return value >= lowest && value <= kLargestSetting; };
  if (values.size() != count || !std::ranges::all_of(values, suits)) {
    fail("{} must be {} values from {} to 2^30, but is {}.", name, count, lowest, shape_text(values));
  }
  return values;
}

// The lowest value is also the default.
Integers setting(const Call& call, std::string_view name, size_t count, int64_t lowest) {
  const Integers values = call.attributes().integers(name);
  return values.empty() ? Integers(count, lowest) : checked(name, values, count, lowest);
}

AutoPad auto_pad_of(const Call& call) {
  return static_cast<AutoPad>(choice_of(call, "auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}));
}

bool keeps_size(AutoPad mode) { return mode == AutoPad::same_upper || mode == AutoPad::same_lower; }

// Reads a window's attributes. Both the image and the positions are set to the input's extents.
Window read_settings(const Call& call, const Shape& x, Shape kernel) {
  if (x.size() < 3) fail("the input must have at least 3 axes, but has shape {}.", shape_text(x));
  const Shape spatial(x.begin() + 2, x.end());
  const size_t rank = spatial.size();
  return {spatial,
          spatial,
          checked("the kernel's shape", std::move(kernel), rank, 1),
          setting(call, "strides", rank, 1),
          setting(call, "dilations", rank, 1),
          auto_pad_of(call) == AutoPad::none ? setting(call, "pads", 2 * rank, 0) : Integers(2 * rank, 0)};
}

int64_t span_of(const Window& window, size_t axis) { return (window.kernel[axis] - 1) * window.dilations[axis] + 1; }

void split_padding(Window& window, size_t axis, int64_t total, AutoPad mode) {
  total = std::max<int64_t>(total, 0);
  window.pads[axis] = mode == AutoPad::same_upper ? total / 2 : total - total / 2;
  window.pads[window.image.size() + axis] = total - window.pads[axis];
}

}  // namespace

Window Window::sliding(const Call& call, const Shape& x, Shape kernel) {
  Window window = read_settings(call, x, std::move(kernel));
  const AutoPad mode = auto_pad_of(call);
  const bool ceiling = flag_of(call, "ceil_mode");
  const size_t rank = window.image.size();
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t extent = window.image[axis];
    const int64_t stride = window.strides[axis];
    const int64_t span = span_of(window, axis);
    int64_t& count = window.positions[axis];
    if (keeps_size(mode)) {
      count = (extent + stride - 1) / stride;
      split_padding(window, axis, (count - 1) * stride + span - extent, mode);
      continue;
    }
    const int64_t padded = extent + window.pads[axis] + window.pads[rank + axis];
    const int64_t room = padded - span + (ceiling ? stride - 1 : 0);
    require(room >= 0,
            "a kernel that spans {} does not fit axis {}, whose padded extent is {}. Is the input too small?", span,
            axis + 2, padded);
    count = room / stride + 1;
    // Rounding up must not add a window that starts in the padding.
    const bool keeps_last = padded == extent && flag_of(call, kKeepsEmptyWindow);
    if (ceiling && !keeps_last && (count - 1) * stride >= extent + window.pads[axis]) --count;
  }
  return window;
}

Window Window::spreading(const Call& call, const Shape& x, Shape kernel) {
  Window window = read_settings(call, x, std::move(kernel));
  const AutoPad mode = auto_pad_of(call);
  const size_t rank = window.image.size();
  const Integers extra = setting(call, "output_padding", rank, 0);
  Integers wanted = call.attributes().integers("output_shape");
  if (wanted.size() == rank + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) wanted = checked("output_shape", wanted, rank, 0);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stretched = checked_product(window.positions[axis], window.strides[axis]);
    const int64_t full = checked_sum(stretched, span_of(window, axis) + extra[axis] - window.strides[axis]);
    if (wanted.empty() && !keeps_size(mode)) {
      window.image[axis] = full - window.pads[axis] - window.pads[rank + axis];
    } else {
      window.image[axis] = wanted.empty() ? stretched : wanted[axis];
      split_padding(window, axis, full - window.image[axis], mode);
    }
  }
  return window;
}

Array Window::offsets(int64_t first, int64_t count) const {
  const int64_t taps = element_count(kernel);
  Array table(Element::i64, Format::i64, {count, taps});
  const size_t rank = image.size();
  Integers position = unravel(first, positions);
  for (int64_t i = 0; i < count; ++i) {
    // Each axis expands every offset of the earlier axes into its own taps. This is done in place, and so from the
    // back.
    const std::span<int64_t> row = table.writable<int64_t>().subspan(i * taps, taps);
    row[0] = 0;
    int64_t written = 1;
    for (size_t axis = 0; axis < rank; written *= kernel[axis++]) {
      const int64_t start = position[axis] * strides[axis] - pads[axis];
      for (int64_t outer = written - 1; outer >= 0; --outer) {
        const int64_t base = row[outer];
        for (int64_t tap = 0; tap < kernel[axis]; ++tap) {
          const int64_t index = start + tap * dilations[axis];
          const bool beyond = base == kBeyond || index >= image[axis] + pads[rank + axis];
          const bool inside = base >= 0 && index >= 0 && index < image[axis];
          row[outer * kernel[axis] + tap] = inside ? base * image[axis] + index : beyond ? kBeyond : kPadding;
        }
      }
    }
    for (size_t axis = rank; axis-- > 0; position[axis] = 0) {
      if (++position[axis] < positions[axis]) break;
    }
  }
  return table;
}

Shape image_shape(int64_t batch, int64_t channels, const Shape& spatial) {
  Shape shape = spatial;
  shape.insert(shape.begin(), {batch, channels});
  return shape;
}

}  // namespace ulpscope::ops
