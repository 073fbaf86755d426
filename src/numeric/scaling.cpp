#include "numeric/scaling.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/parallel.h"
#include "numeric/convert.h"
#include "numeric/special_values.h"

namespace ulpscope {
namespace {

double largest_of(std::span<const double> values) {
  double largest = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) return kNan;
    largest = std::max(largest, std::abs(value));
  }
  return largest;
}

// The scale, in `scale_format`, that takes `largest` to `top`.
double scale_for(double largest, double top, Format scale_format) {
  if (largest == 0 || std::isnan(largest)) return largest == 0 ? 1 : kNan;
  // The OCP Microscaling recipe matches the exponents alone, so the largest values of a block may be clamped.
  const double ideal =
      scale_format == Format::e8m0 ? std::ldexp(1, std::ilogb(largest) - std::ilogb(top)) : largest / top;
  return std::max(round_to(ideal, scale_format, {.saturate = true}), ulp(0, scale_format));
}

}  // namespace

double largest_magnitude(const Matrix& matrix) {
  std::vector<double> of_rows(matrix.rows);
  for (int64_t i = 0; i < matrix.rows; ++i) of_rows[i] = largest_of(matrix.row(i));
  return largest_of(of_rows);
}

ScaledMatrix scale_matrix(const Matrix& matrix, double tensor_largest, Format format, const Scaling& scaling,
                          RoundingMode mode) {
  const int64_t length = matrix.columns;
  const int64_t block = scaling.span == Scaling::Span::block ? scaling.block : std::max<int64_t>(length, 1);
  ScaledMatrix result = {matrix.rows, length, block, (length + block - 1) / block};
  result.values.resize(matrix.rows * length);
  result.scales.resize(matrix.rows * result.blocks);
  const double top = max_finite(format);
  // Scales with a short range of their own are scaled in turn, as in NVFP4.
  if (bytes_of(scaling.format) == 1 && scaling.format != Format::e8m0) {
    result.tensor_scale = scale_for(tensor_largest, top * max_finite(scaling.format), Format::f32);
  }

  constexpr int64_t kValuesPerTask = 1 << 16;
  parallel_for(matrix.rows, kValuesPerTask / std::max<int64_t>(length, 1), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const std::vector<double> row = matrix.row(i);
      const std::span<float> values = std::span(result.values).subspan(i * length, length);
      for (int64_t first = 0; first < length; first += block) {
        const auto part = std::span(row).subspan(first, std::min(block, length - first));
        const double largest = scaling.span == Scaling::Span::tensor ? tensor_largest : largest_of(part);
        result.scales[i * result.blocks + first / block] =
            static_cast<float>(scale_for(largest / result.tensor_scale, top, scaling.format));
        const double scale = result.scale(i, first / block);
        // A kernel divides in f32.
        std::ranges::transform(part, &values[first], [scale](double x) { return static_cast<float>(x / scale); });
      }
      round_array(values, format, values, {mode, true});
    }
  });
  return result;
}

}  // namespace ulpscope
