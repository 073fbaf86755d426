#include "models/naf/inputs.h"

#include <cmath>

#include "base/error.h"
#include "numeric/rounding.h"

namespace ulpscope::naf {
namespace {

constexpr int64_t kLargestGrid = 256;
// This limits the points times the cells. The scores of all corners and heads then take 1 GB.
constexpr int64_t kMostPointCells = int64_t{1} << 23;

// Element i is (step i mod modulus) / divisor + offset, computed in f64 and rounded once.
Tensor sawtooth(Shape shape, int64_t step, int64_t modulus, double divisor, double offset) {
  std::vector<double> values(element_count(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = static_cast<double>(step * i % modulus) / divisor + offset;
  return Tensor::from_values(Format::f32, std::move(shape), values);
}

Tensor synthetic_points() {
  // Two corners, the centre, and a point outside the image.
  std::vector<double> uv = {0, 0, 1, 1, 0.5, 0.5, -1, 2};
  for (int n = 0; n < 29; ++n) uv.insert(uv.end(), {n / 28.0, 7 * n % 29 / 28.0});
  return Tensor::from_values(Format::f32, {std::ssize(uv) / 2, 2}, uv);
}

// Converts the samples of an image file, [height, width, 3 or 4], to planes of RGB values from 0 to 1.
Tensor from_samples(const Tensor& image) {
  const Shape& shape = image.shape();
  const int64_t pixels = shape[0] * shape[1];
  const std::vector<double> samples = image.values();
  const double white = max_finite(image.format());
  std::vector<double> planes(3 * pixels);
  for (int64_t i = 0; i < 3 * pixels; ++i) planes[i] = samples[i % pixels * shape[2] + i / pixels] / white;
  return Tensor::from_values(Format::f32, {1, 3, shape[0], shape[1]}, planes);
}

}  // namespace

std::vector<InputInfo> free_inputs() {
  return {{.name = "image", .fallback = sawtooth({1, 3, 32, 32}, 13, 257, 256, 0)},
          {.name = "values",
           .shape = {{{.name = "cells"}, {.name = "channels"}}},
           .fallback = sawtooth({16, 1024}, 17, 101, 50, -1)},
          {.name = "uv", .shape = {{{.name = "points"}, {.extent = 2}}}, .fallback = synthetic_points()}};
}

Tensor planar_image(const Tensor& image, std::vector<std::string>& notes) {
  const Shape& shape = image.shape();
  const bool has_samples = image.format() == Format::u8 || image.format() == Format::u16;
  if (has_samples && shape.size() == 3 && (shape[2] == 3 || shape[2] == 4)) {
    notes.push_back(fmt::format("read input \"image\" as RGB pixels divided by {}, and not normalised further",
                                max_finite(image.format())));
    return from_samples(image);
  }
  const bool is_planar = (shape.size() == 3 || (shape.size() == 4 && shape[0] == 1)) && shape[shape.size() - 3] == 3;
  require(is_planar && is_float(image.format()),
          "input \"image\" is {} {}. Give floating-point [1, 3, height, width], or an RGB .png file.",
          name_of(image.format()), shape_text(shape));
  return image.reshaped({1, 3, shape[shape.size() - 2], shape.back()});
}

void measure_inputs(std::span<const Tensor> inputs, Geometry& geometry) {
  geometry.image_height = inputs[kImage].shape()[2];
  geometry.image_width = inputs[kImage].shape()[3];
  require(geometry.image_height > 1 && geometry.image_width > 1,
          "input \"image\" has shape {}, but padding by reflection needs at least 2 by 2 pixels.",
          shape_text(inputs[kImage].shape()));

  const Shape& values = inputs[kValues].shape();
  geometry.grid = std::llround(std::sqrt(values[0]));
  geometry.value_channels = values[1];
  require(geometry.cells() == values[0] && geometry.grid > 0 && geometry.grid <= kLargestGrid,
          "input \"values\" has shape {0}, but needs a row for each cell of a square grid of up to {1} by {1}.",
          shape_text(values), kLargestGrid);
  require(values[1] > 0 && values[1] % kHeads == 0, "input \"values\" has {} channels, which do not make {} heads.",
          values[1], kHeads);

  geometry.points = inputs[kUv].shape()[0];
  require(geometry.points > 0 && geometry.points <= kMostPointCells / geometry.cells(),
          "input \"uv\" has {} points, but with {} cells it may have from 1 to {}. Check the points in batches.",
          geometry.points, geometry.cells(), kMostPointCells / geometry.cells());
  const std::vector<double> uv = inputs[kUv].values();
  for (size_t i = 0; i < uv.size(); ++i) {
    if (!std::isfinite(uv[i])) fail("input \"uv\" holds {} in row {}, but points must be finite.", uv[i], i / 2);
  }
}

}  // namespace ulpscope::naf
