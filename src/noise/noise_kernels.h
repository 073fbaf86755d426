#pragma once

// The loops that run once for each noisy copy. Each takes f32 or f64 arrays of one size, and gives the same bits on
// every SIMD target.

#include <span>

#include "graph/array.h"
#include "noise/grid.h"
#include "noise/random.h"

namespace ulpscope {

// result = Jitter(grid, seed)(values). Both have the same element type, and may be one array.
void jitter_array(const Array& values, const Grid& grid, Seed seed, Array& result);

// values[i] += sigma[i] bell_draw(seed + i)
void add_noise(Array& values, std::span<const float> sigma, Seed seed);

// sums[i] += (copy[first + i] - exact[i])^2
void add_squared_deviations(const Array& copy, int64_t first, std::span<const double> exact, std::span<double> sums);

// The least variance of the elements of one row.
struct VarianceFloors {
  Grid grid;
  double of_row;
  const double* of_columns;

  double at(size_t column, double exact) const {
    const double size = std::abs(exact);
    const double step = grid.step(size);
    const double flushed = grid.flushes_subnormals && size < grid.min_normal() ? size * size : 0;
    return std::max({step * step * (1.0 / 12), flushed, std::min(of_row, of_columns[column])});
  }
};

// Raises each variance to its floor, and replaces it by its square root. The sigma is infinite where the variance or
// the exact value is not finite.
void variances_to_sigmas(std::span<double> values, std::span<const double> exact, const VarianceFloors& floors);

// deviations = copy - exact
void find_deviations(const Array& copy, std::span<const double> exact, std::span<float> deviations);
// Returns exact + deviations, for an exact value that is held as f64.
Array with_deviations(const Array& exact, std::span<const float> deviations, Element element);

// Each of these arrays has one entry for each value.
struct ScaledScores {
  const float* sigma;
  const float* score;
  const float* sign;
  const float* offset;
};

// values += sigma score sign + offset
void add_scaled_scores(std::span<float> values, const ScaledScores& terms);

}  // namespace ulpscope
