#include "models/cnn/network.h"

#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "numeric/rounding.h"

namespace ulpscope::cnn {

Tensor Layer::f16_weights() const { return Tensor::from_values(Format::f16, weights.shape(), weights.values()); }

Layer make_layer(std::string name, const Tensor& weights) {
  const Shape& shape = weights.shape();
  require(shape.size() == 4 && shape[0] == kLayerChannels && shape[1] == kInputChannels && shape[2] == shape[3],
          "{} has shape {}, but a layer's is [{}, {}, k, k]. Is it of another version of the network?", quote(name),
          shape_text(shape), kLayerChannels, kInputChannels);
  require(shape[2] % 2 == 1 && shape[2] <= kLargestKernel,
          "{} has shape {}, but the size of a kernel must be odd, and at most {}.", quote(name), shape_text(shape),
          kLargestKernel);
  require(is_float(weights.format()), "{} holds {}. Dequantise it first.", quote(name), name_of(weights.format()));
  const std::vector<double> values = weights.values();
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (std::isfinite(round_to(values[i], Format::f16))) continue;
    fail("{} holds {:.9g} at {}, but a weight must be finite in f16, which ends at {}. Did the training diverge?",
         quote(name), values[i], shape_text(unravel(i, shape)), max_finite(Format::f16));
  }
  return {std::move(name), Tensor::from_values(weights.format(), shape, values)};
}

std::string layer_stage(size_t layer) { return fmt::format("layer_{}", layer); }

}  // namespace ulpscope::cnn
