#include "ptx/program/tensor_map.h"

#include <fmt/core.h>

namespace ulpscope::ptx {
namespace {

// Each of f32 and tf32 has a second code, for reductions that flush subnormals.
constexpr auto kElementFormats = [] {
  using enum Format;
  return std::array{u8, u16, u32, i32, u64, i64, f16, f32, f32, f64, bf16, tf32, tf32};
}();

}  // namespace

Format TensorMap::format() const { return kElementFormats[element_type]; }

// The rules are those of cuTensorMapEncodeTiled in the CUDA Driver API reference.
std::string TensorMap::flaw() const {
  if (last_axis >= kMostTensorAxes) return "it does not have from 1 to 5 axes";
  if (element_type >= kElementFormats.size() || swizzle > 3) return "its element type or its swizzle is not Hopper's";
  if (address % 16 != 0) return "its address is no multiple of 16";
  for (uint32_t axis = 0; axis <= last_axis; ++axis) {
    if (extents[axis] == 0) return fmt::format("axis {} has no elements", axis);
    if (box[axis] == 0 || box[axis] > 256)
      return fmt::format("its box has {} elements along axis {}, not from 1 to 256", box[axis], axis);
    if (axis == 0) continue;
    if (steps[axis] == 0 || steps[axis] > 8)
      return fmt::format("the element stride of axis {} is not from 1 to 8", axis);
    if (strides[axis - 1] % 16 != 0 || strides[axis - 1] >> 40 != 0)
      return fmt::format("the stride of axis {}, {} bytes, is no multiple of 16 below 2^40", axis, strides[axis - 1]);
  }
  if (row_bytes() % 16 != 0)
    return fmt::format("a row of its box has {} bytes, which is no multiple of 16", row_bytes());
  if (swizzle != 0 && row_bytes() > 16U << swizzle)
    return fmt::format("a row of its box has {} bytes, more than the {} of its swizzle", row_bytes(), 16 << swizzle);
  if (fills_with_nan != 0 && !is_float(format())) return "it fills integers with NaN";
  return "";
}

}  // namespace ulpscope::ptx
