#include "io/image.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "numeric/rounding.h"

namespace ulpscope {
namespace {

int64_t stored_channels(const Tensor& samples) { return samples.shape().size() == 3 ? samples.shape()[2] : 1; }

}  // namespace

bool holds_image_samples(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  return (tensor.format() == Format::u8 || tensor.format() == Format::u16) &&
         (shape.size() == 2 || (shape.size() == 3 && shape[2] >= 1 && shape[2] <= 4));
}

Tensor colours_from_samples(const Tensor& samples, Format format, int64_t channels) {
  const Shape& shape = samples.shape();
  const int64_t stored = stored_channels(samples);
  const bool is_grey = stored < 3;
  const bool has_alpha = stored % 2 == 0;
  const double white = max_finite(samples.format());
  const std::vector<double> codes = samples.values();
  std::vector<double> colours(shape[0] * shape[1] * channels, 1);
  for (int64_t pixel = 0; pixel < shape[0] * shape[1]; ++pixel) {
    const double* from = &codes[pixel * stored];
    double* to = &colours[pixel * channels];
    for (int channel = 0; channel < std::min<int64_t>(channels, 3); ++channel)
      to[channel] = from[is_grey ? 0 : channel] / white;
    if (channels == 4 && has_alpha) to[3] = from[stored - 1] / white;
  }
  return Tensor::from_values(format, {shape[0], shape[1], channels}, colours);
}

std::string image_reading_note(std::string_view input, const Tensor& samples, int64_t channels) {
  return fmt::format("read input {} as pixels divided by {}{}", quote(input), max_finite(samples.format()),
                     channels == 4 && stored_channels(samples) % 2 == 1 ? ", with an alpha of 1" : "");
}

Tensor samples_from_colours(const Tensor& colours) {
  std::vector<double> values = colours.values();
  for (double& value : values) value *= max_finite(Format::u8);
  return Tensor::from_values(Format::u8, colours.shape(), values);
}

}  // namespace ulpscope
