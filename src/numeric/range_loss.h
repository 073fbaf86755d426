#pragma once

#include <cstdint>
#include <span>

#include "numeric/format.h"

namespace ulpscope {

// Counts the values that fell outside a format's normal range when they were rounded. Values that were not finite to
// begin with count as no loss.
struct RangeLoss {
  Format format = Format::f32;
  int64_t values = 0;
  // These values became an infinity or a NaN, or were clamped.
  int64_t overflow = 0;
  // These values became zero.
  int64_t underflow = 0;
  // These values were rounded to a subnormal, with fewer bits than the format has.
  int64_t subnormal = 0;
  // The largest magnitude before rounding.
  double largest = 0;

  // Most tensors have a few subnormals, which matter only if there is nothing larger.
  bool is_notable() const;
  void add(const RangeLoss& other);
};

// `rounded` is what became of `exact` in `format`. With `scaled`, both are in units that hide the format's own limits.
RangeLoss measure_range_loss(std::span<const double> exact, std::span<const double> rounded, Format format,
                             bool scaled = false);
RangeLoss measure_range_loss(std::span<const float> exact, std::span<const float> rounded, Format format,
                             bool scaled = false);

}  // namespace ulpscope
