#include "graph/conversion.h"

#include <cmath>
#include <vector>

#include "base/parallel.h"
#include "numeric/convert.h"
#include "numeric/scaling.h"

namespace ulpscope {
namespace {

// A piece is still in the cache when its loss is measured.
constexpr int64_t kPiece = 1 << 13;

template <typename T>
void rescale(const ScaledMatrix& scaled, int64_t first, std::span<T> results) {
  for (int64_t i = first; T& result : results) {
    const double scale = scaled.scale(i / scaled.columns, i % scaled.columns / scaled.block);
    result = static_cast<float>(scaled.values[i++] * scale);
  }
}

template <typename T>
void flush_subnormals(std::span<T> values, Format format) {
  const auto least = static_cast<T>(min_normal(format));
  for (T& value : values) value = std::abs(value) < least ? std::copysign(T{0}, value) : value;
}

template <typename T>
Array converted_as(const Array& array, Format format, RoundingMode mode, const Arithmetic& arithmetic,
                   RangeLoss* loss) {
  const bool is_scaled = arithmetic.is_scaled(format);
  ScaledMatrix scaled;
  if (is_scaled) {
    const Matrix rows = last_axis_rows(array);
    scaled = scale_matrix(rows, largest_magnitude(rows), format, arithmetic.scales, mode);
  }
  Array result(array.element(), array.declared(), array.shape());
  std::vector<RangeLoss> losses(loss != nullptr ? (array.size() + kPiece - 1) / kPiece : 0);
  parallel_for(array.size(), kPiece, [&](int64_t begin, int64_t end) {
    const auto values = array.values<T>().subspan(begin, end - begin);
    const auto results = result.writable<T>().subspan(begin, end - begin);
    if (is_scaled) {
      rescale(scaled, begin, results);
    } else {
      round_array(values, format, results, {mode, arithmetic.saturate});
      if (arithmetic.flush_to_zero) flush_subnormals(results, format);
    }
    if (loss != nullptr) losses[begin / kPiece] = measure_range_loss(values, results, format, is_scaled);
  });
  for (const RangeLoss& piece : losses) loss->add(piece);
  return result;
}

}  // namespace

Matrix last_axis_rows(const Array& array) {
  const int64_t columns = array.rank() == 0 ? 1 : array.shape().back();
  const int64_t rows = columns == 0 ? 0 : array.size() / columns;
  if (array.element() == Element::f32) return {array.values<float>().data(), rows, columns};
  return {array.values<double>().data(), rows, columns};
}

Array converted(const Array& array, Format format, RoundingMode mode, const Arithmetic& arithmetic, RangeLoss* loss) {
  const bool is_f32 = array.element() == Element::f32;
  const bool holds_all = format == Format::f64 || (format == Format::f32 && is_f32);
  if (holds_all && !arithmetic.flush_to_zero && !arithmetic.saturate) return array;
  if (is_f32 && format == Format::f64) return array;
  return (is_f32 ? converted_as<float> : converted_as<double>)(array, format, mode, arithmetic, loss);
}

}  // namespace ulpscope
