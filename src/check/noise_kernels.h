#pragma once

// The loops that run once for each noisy copy. Each takes f32 or f64 arrays of one size, and gives the same bits on
// every SIMD target.

#include <span>

#include "check/grid.h"
#include "check/random.h"
#include "graph/array.h"

namespace ulpscope {

// result = Jitter(grid, seed)(values). Both have the same element type, and may be one array.
void jitter_array(const Array& values, const Grid& grid, Seed seed, Array& result);

// values[i] += sigma[i] bell_draw(seed + i)
void add_noise(Array& values, std::span<const float> sigma, Seed seed);

// sums[i] += (copy[first + i] - exact[i])^2
void add_squared_deviations(const Array& copy, int64_t first, std::span<const double> exact, std::span<double> sums);

}  // namespace ulpscope
