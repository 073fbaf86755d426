#pragma once

// The kernels that Resize and GridSample share.

#include <cmath>
#include <cstdint>

namespace ulpscope::ops {

enum class Interpolation : uint8_t { nearest, linear, cubic };

// One term of an interpolated value.
struct Tap {
  int64_t position = 0;
  double weight = 0;
};

// Returns how far a kernel reaches to each side.
constexpr int radius_of(Interpolation mode) { return mode == Interpolation::cubic ? 2 : 1; }

// Evaluates the triangle kernel, or Keys' cubic convolution kernel with the parameter `a`.
inline double interpolation_weight(Interpolation mode, double distance, double a) {
  const double x = std::abs(distance);
  if (x >= radius_of(mode) || x == 1) return 0;
  if (mode == Interpolation::linear) return 1 - x;
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * a;
}

}  // namespace ulpscope::ops
