#include "numeric/scaling.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/parallel.h"
#include "numeric/convert.h"
#include "numeric/special_values.h"

namespace ulpscope {
namespace {

ValueRange range_of(std::span<const double> values) {
  ValueRange range;
  for (const double value : values) {
    if (!std::isfinite(value)) return {kNan, kNan};
    range = {std::min(range.least, value), std::max(range.most, value)};
  }
  return range;
}

ValueRange codes_of(Format format) {
  const double top = max_finite(format);
  if (is_float(format)) return {-top, top};
  return {info(format).kind == NumberKind::signed_integer ? -top - 1 : 0, top};
}

// The scale, in `format`, that takes `largest` to `top`.
double scale_for(double largest, double top, Format format, bool rounds_up = false) {
  if (largest == 0 || std::isnan(largest)) return largest == 0 ? 1 : kNan;
  double ideal = largest / top;
  if (format == Format::e8m0) {
    // The OCP Microscaling recipe matches the exponents alone, so the largest values of a block may be clamped.
    ideal = std::ldexp(1, std::ilogb(largest) - std::ilogb(top));
    if (rounds_up && largest > ideal * top) ideal *= 2;
  }
  return std::max(round_to(ideal, format, {.saturate = true}), ulp(0, format));
}

// The values that share a scale are rounded to these levels.
struct Levels {
  double scale = 1;
  double zero_point = 0;
};

Levels levels_for(const ValueRange& values, const Quantiser& quantiser, double tensor_scale) {
  const Scaling& scaling = quantiser.scales;
  const ValueRange codes = codes_of(quantiser.format);
  const auto zero_point = static_cast<double>(scaling.zero_point.value_or(0));
  if (scaling.span == Scaling::Span::fixed) return {scaling.fixed_scale, zero_point};
  const auto scale = [&](double largest, double top) {
    return scale_for(largest / tensor_scale, top, scaling.format, scaling.rounds_up);
  };
  if (!scaling.fits_zero_point)
    return {scale(std::max(-values.least, values.most), codes.most - zero_point), zero_point};
  // The zero point is fitted as in ONNX's DynamicQuantizeLinear.
  const double step = scale(values.most - values.least, codes.most - codes.least);
  return {step,
          std::clamp(std::nearbyint(codes.least - values.least / (step * tensor_scale)), codes.least, codes.most)};
}

}  // namespace

ValueRange value_range(const Matrix& matrix) {
  std::vector<double> ends;
  for (int64_t i = 0; i < matrix.rows; ++i) {
    const ValueRange row = range_of(matrix.row(i));
    ends.insert(ends.end(), {row.least, row.most});
  }
  return range_of(ends);
}

ScaledMatrix scale_matrix(const Matrix& matrix, const ValueRange& tensor, const Quantiser& quantiser) {
  const Scaling& scaling = quantiser.scales;
  const int64_t length = matrix.columns;
  const int64_t block = scaling.span == Scaling::Span::block ? scaling.block : std::max<int64_t>(length, 1);
  ScaledMatrix result = {matrix.rows, length, block, (length + block - 1) / block};
  result.values.resize(matrix.rows * length);
  result.scales.resize(matrix.rows * result.blocks);
  const ValueRange codes = codes_of(quantiser.format);
  // Scales with a short range of their own are scaled in turn, as in NVFP4.
  if (bytes_of(scaling.format) == 1 && scaling.format != Format::e8m0 && scaling.span != Scaling::Span::fixed) {
    result.tensor_scale =
        scale_for(std::max(-tensor.least, tensor.most), codes.most * max_finite(scaling.format), Format::f32);
  }
  // A code less its zero point need not fit the format.
  const Format grid = is_float(quantiser.format) ? quantiser.format : Format::i16;

  constexpr int64_t kValuesPerTask = 1 << 16;
  parallel_for(matrix.rows, kValuesPerTask / std::max<int64_t>(length, 1), [&](int64_t begin, int64_t end) {
    std::vector<double> zero_points(result.blocks);
    for (int64_t i = begin; i < end; ++i) {
      const std::vector<double> row = matrix.row(i);
      const std::span<float> values = std::span(result.values).subspan(i * length, length);
      for (int64_t first = 0; first < length; first += block) {
        const auto part = std::span(row).subspan(first, std::min(block, length - first));
        const Levels levels =
            levels_for(scaling.span == Scaling::Span::tensor ? tensor : range_of(part), quantiser, result.tensor_scale);
        zero_points[first / block] = levels.zero_point;
        result.scales[i * result.blocks + first / block] = static_cast<float>(levels.scale * quantiser.stretch);
        const double scale = result.scale(i, first / block);
        // A kernel divides in f32.
        std::ranges::transform(part, &values[first], [scale](double x) { return static_cast<float>(x / scale); });
      }
      round_array(values, grid, values, {quantiser.mode, true});
      for (int64_t first = 0; first < length; first += block) {
        const auto least = static_cast<float>((codes.least - zero_points[first / block]) / quantiser.stretch);
        const auto most = static_cast<float>((codes.most - zero_points[first / block]) / quantiser.stretch);
        for (float& code : values.subspan(first, std::min(block, length - first)))
          code = std::min(std::max(code, least), most);
      }
    }
  });
  return result;
}

}  // namespace ulpscope
