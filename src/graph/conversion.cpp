#include "graph/conversion.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/parallel.h"
#include "graph/ops/loops.h"
#include "numeric/convert.h"
#include "numeric/scaling.h"

namespace ulpscope {
namespace {

// A piece is still in the cache when its loss is measured.
constexpr int64_t kPiece = 1 << 13;

template <typename T>
Array quantised_rows(const Array& array, const Quantiser& quantiser, RangeLoss* loss) {
  const Matrix rows = last_axis_rows(array);
  const ScaledMatrix scaled = scale_matrix(rows, value_range(rows), quantiser);
  Array result(array.element(), array.declared(), array.shape());
  const auto results = result.writable<T>();
  parallel_for(scaled.rows, 1 + kPiece / std::max<int64_t>(scaled.columns, 1), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t block = 0; block < scaled.blocks; ++block) {
        const double scale = scaled.scale(row, block);
        const int64_t last = row * scaled.columns + std::min((block + 1) * scaled.block, scaled.columns);
        for (int64_t i = row * scaled.columns + block * scaled.block; i < last; ++i)
          results[i] = static_cast<float>(scaled.values[i] * scale);
      }
    }
  });
  if (loss != nullptr) loss->add(measure_range_loss(array.values<T>(), results, quantiser.format, true));
  return result;
}

template <typename T>
void flush_subnormals(std::span<T> values, Format format) {
  const auto least = static_cast<T>(min_normal(format));
  for (T& value : values) value = std::abs(value) < least ? std::copysign(T{0}, value) : value;
}

template <typename T>
Array converted_as(const Array& array, Format format, RoundingMode mode, const Arithmetic& arithmetic,
                   RangeLoss* loss) {
  Array result(array.element(), array.declared(), array.shape());
  std::vector<RangeLoss> losses(loss != nullptr ? (array.size() + kPiece - 1) / kPiece : 0);
  parallel_for(array.size(), kPiece, [&](int64_t begin, int64_t end) {
    const auto values = array.values<T>().subspan(begin, end - begin);
    const auto results = result.writable<T>().subspan(begin, end - begin);
    round_array(values, format, results, {mode, arithmetic.saturate});
    if (arithmetic.flush_to_zero) flush_subnormals(results, format);
    if (loss != nullptr) losses[begin / kPiece] = measure_range_loss(values, results, format, false);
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

Array quantised(const Array& array, int axis, const Quantiser& quantiser, RangeLoss* loss) {
  const int last = array.rank() - 1;
  if (axis < last)
    return ops::moved_axis(quantised(ops::moved_axis(array, axis, last), last, quantiser, loss), last, axis);
  return (array.element() == Element::f32 ? quantised_rows<float> : quantised_rows<double>)(array, quantiser, loss);
}

Array converted(const Array& array, Format format, RoundingMode mode, const Arithmetic& arithmetic, RangeLoss* loss) {
  if (const auto quantiser = arithmetic.quantiser(format, mode))
    return quantised(array, array.rank() - 1, *quantiser, loss);
  const bool is_f32 = array.element() == Element::f32;
  const bool holds_all = format == Format::f64 || (format == Format::f32 && is_f32);
  if (holds_all && !arithmetic.flush_to_zero && !arithmetic.saturate) return array;
  if (is_f32 && format == Format::f64) return array;
  return (is_f32 ? converted_as<float> : converted_as<double>)(array, format, mode, arithmetic, loss);
}

}  // namespace ulpscope
