#pragma once

// The scales that I2_S, TQ1_0 and TQ2_0 store among their ternary codes.

#include <cstdint>
#include <vector>

#include "layout/layout.h"
#include "tensor/tensor.h"

namespace ulpscope {

inline constexpr int64_t kScaleBlock = 256;

// Each scale multiplies an equal number of consecutive values, in row-major order.
struct ScaledValues {
  Tensor values;
  std::vector<float> scales;
  // How many of the products differ from the tensor that was given.
  int64_t rounded = 0;
};

// Integers stay as they are, and get the scale `factor`. Floating-point values are divided by their largest magnitude,
// which becomes the scale. The block formats define a rounding; a tail does not, and throws if one would be needed.
ScaledValues extract_scales(LayoutScale kind, const Tensor& plain, double factor);
// Returns the values times their scales, as f32.
Tensor apply_scales(const Tensor& values, const std::vector<float>& scales);

// Returns the number of bytes that `code_bytes` of two-bit codes take together with their scales.
int64_t size_with_scales(LayoutScale kind, int64_t code_bytes);

struct ScaledCodes {
  Bytes codes;  // Each code has two bits.
  std::vector<float> scales;
};

Bytes attach_scales(LayoutScale kind, const ScaledCodes& parts);
// The size of `stored` is one that size_with_scales gives.
ScaledCodes detach_scales(LayoutScale kind, const Bytes& stored);

}  // namespace ulpscope
