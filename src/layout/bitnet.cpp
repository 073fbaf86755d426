#include "layout/bitnet.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "layout/w2a8_kernels.h"
#include "numeric/convert.h"

namespace ulpscope::bitnet {
namespace {

constexpr double kSmallestMagnitude = 1e-5;

Format working_format(const Tensor& tensor) {
  require(is_float(tensor.format()), "quantising takes floating-point values, not {}.", name_of(tensor.format()));
  return tensor.format() == Format::bf16 || tensor.format() == Format::f64 ? tensor.format() : Format::f32;
}

// Appends each value times `scale`, rounded to `format` and then to an integer from `low` to `high`, ties to even.
void append_quantized(std::span<double> values, double scale, Format format, double low, double high,
                      std::vector<int8_t>& results) {
  for (double& value : values) value *= scale;
  round_array(values, format, values);
  for (const double value : values)
    results.push_back(static_cast<int8_t>(std::clamp(std::nearbyint(value), low, high)));
}

std::vector<int64_t> row_counts(std::span<const int64_t> groups, int64_t rows, int64_t default_count) {
  if (groups.empty()) {
    require(default_count > 0 && rows % default_count == 0,
            "{} scales cannot share {} rows equally. Give the rows of each with --groups.", default_count, rows);
    return std::vector<int64_t>(default_count, rows / default_count);  // NOLINT(modernize-return-braced-init-list)
  }
  const bool in_range = std::ranges::all_of(groups, [&](int64_t count) { return count >= 1 && count <= rows; });
  require(in_range && std::accumulate(groups.begin(), groups.end(), int64_t{0}) == rows,
          "the groups {} must each have rows, and {} in all.", shape_text(groups), rows);
  return {groups.begin(), groups.end()};
}

// Computes the kernel's last line, which is a division and a product in f32, and then a conversion to bf16.
Tensor rescaled(const Tensor& sums, std::span<const double> row_scales, std::span<const double> weight_scales,
                std::span<const int64_t> groups) {
  std::vector<float> results(sums.size());
  sums.read(0, results);
  float* result = results.data();
  for (const double row_scale : row_scales) {
    for (size_t group = 0; group < groups.size(); ++group) {
      for (const float* end = result + groups[group]; result != end; ++result) {
        *result = *result / static_cast<float>(row_scale) * static_cast<float>(weight_scales[group]);
      }
    }
  }
  std::vector<uint16_t> codes(results.size());
  encode_array(results, Format::bf16, reinterpret_cast<std::byte*>(codes.data()));
  return {Format::bf16, sums.shape(), Bytes::adopt(std::move(codes))};
}

std::vector<double> as_bf16(const Tensor& scales) {
  std::vector<double> values = scales.values();
  round_array(values, Format::bf16, values);
  return values;
}

}  // namespace

Quantized quantize_weights(const Tensor& weights, std::span<const int64_t> groups) {
  require(weights.shape().size() == 2 && weights.size() > 0, "weights are a matrix [N, K], not {}.",
          shape_text(weights.shape()));
  const Format format = working_format(weights);
  std::vector<double> row(weights.shape()[1]);
  std::vector<int8_t> ternary;
  std::vector<double> scales;
  ternary.reserve(weights.size());
  for (const int64_t rows : row_counts(groups, weights.shape()[0], 1)) {
    const int64_t begin = std::ssize(ternary);
    const int64_t end = begin + rows * std::ssize(row);
    double total = 0;
    for (int64_t first = begin; first < end; first += std::ssize(row)) {
      weights.read(first, row);
      total += std::accumulate(row.begin(), row.end(), 0.0, [](double sum, double x) { return sum + std::abs(x); });
    }
    require(std::isfinite(total), "the weights hold a NaN or an infinity.");
    const double mean = round_to(std::max(total / (end - begin), kSmallestMagnitude), format);
    for (int64_t first = begin; first < end; first += std::ssize(row)) {
      weights.read(first, row);
      append_quantized(row, round_to(1 / mean, format), format, -1, 1, ternary);
    }
    scales.push_back(mean);
  }
  return {{Format::i8, weights.shape(), Bytes::adopt(std::move(ternary))},
          Tensor::from_values(Format::bf16, {std::ssize(scales)}, scales)};
}

Quantized quantize_activations(const Tensor& activations) {
  Shape shape = activations.shape();
  require(!shape.empty() && activations.size() > 0, "activations are rows [..., K], not {}.", shape_text(shape));
  const Format format = working_format(activations);
  std::vector<double> row(shape.back());
  std::vector<int8_t> integers;
  std::vector<double> scales;
  for (int64_t first = 0; first < activations.size(); first += std::ssize(row)) {
    activations.read(first, row);
    double largest = round_to(kSmallestMagnitude, format);
    for (const double value : row) {
      if (!std::isfinite(value)) fail("row {} of the activations holds {}.", scales.size(), value);
      largest = std::max(largest, std::abs(value));
    }
    scales.push_back(round_to(INT8_MAX / largest, format));
    append_quantized(row, scales.back(), format, INT8_MIN, INT8_MAX, integers);
  }
  shape.back() = 1;
  return {{Format::i8, activations.shape(), Bytes::adopt(std::move(integers))},
          Tensor::from_values(Format::bf16, shape, scales)};
}

Product multiply(const Tensor& packed, const Tensor& weight_scales, std::span<const int64_t> groups,
                 const Quantized& activations) {
  Shape shape = activations.values.shape();
  require(activations.values.format() == Format::i8 && !shape.empty() && activations.values.size() > 0,
          "quantised activations are i8 [..., K], not {} {}.", name_of(activations.values.format()), shape_text(shape));
  const int64_t columns = shape.back();
  const int64_t vectors = activations.values.size() / columns;
  require(columns % w2a8::kTileColumns == 0 && columns <= w2a8::kMaxColumns,
          "K must be a multiple of {} up to {}, and the activations have {}. Pad them with zeros.", w2a8::kTileColumns,
          w2a8::kMaxColumns, columns);
  const Bytes weights = packed.codes();
  const int64_t rows = 4 * std::ssize(weights) / columns;
  require(!is_float(packed.format()) && rows > 0 && weights.size() % (w2a8::kTileRows * columns / 4) == 0 &&
              (packed.shape().size() != 2 || packed.shape()[0] == rows),
          "the weights, {} {}, are not a packed [N, {}/4] with N a multiple of {}. Try `layout pack bitnet-w2a8`.",
          name_of(packed.format()), shape_text(packed.shape()), columns, w2a8::kTileRows);
  require(activations.scales.size() == vectors, "{} rows of activations need as many scales, not {}.", vectors,
          activations.scales.size());
  const std::vector<int64_t> counts = row_counts(groups, rows, weight_scales.size());
  require(std::ssize(counts) <= weight_scales.size(), "there are {} groups, but {} weight scales.", counts.size(),
          weight_scales.size());

  shape.back() = rows;
  const Bytes inputs = activations.values.codes();
  std::vector<int32_t> sums(element_count(shape));
  for (int64_t i = 0; i < vectors; ++i) {
    w2a8::multiply(weights.data(), rows, columns, reinterpret_cast<const int8_t*>(inputs.data()) + i * columns,
                   &sums[i * rows]);
  }
  const Tensor sum_tensor(Format::i32, shape, Bytes::adopt(std::move(sums)));
  return {sum_tensor, rescaled(sum_tensor, as_bf16(activations.scales), as_bf16(weight_scales), counts)};
}

}  // namespace ulpscope::bitnet
