#pragma once

// CNN v2, the post-processing network of skal's 64k demo project. See docs/cnn-v2.md.

#include <cstdint>
#include <string>
#include <vector>

#include "tensor/tensor.h"

namespace ulpscope::cnn {

// Each layer reads the channels of the one before it, and then the static features.
inline constexpr int64_t kLayerChannels = 4;
inline constexpr int64_t kStaticChannels = 8;
inline constexpr int64_t kInputChannels = kLayerChannels + kStaticChannels;
inline constexpr int64_t kCoarsestMipLevel = 3;
// These limits are ulpscope's own. A shader has a matrix product for each tap, and upstream's largest kernel is 5.
inline constexpr int64_t kLargestKernel = 9;
inline constexpr int64_t kMostLayers = 256;

struct Layer {
  // The layer's key in the checkpoint.
  std::string name;
  // The weights are [out, in, row, column], in the file's format. Each stays finite when it is rounded to f16.
  Tensor weights;

  int64_t kernel() const { return weights.shape()[2]; }
  // Returns the weights rounded to f16, as a shader uses them.
  Tensor f16_weights() const;
};

struct Network {
  std::vector<Layer> layers;
  int64_t mip_level = 0;
  std::vector<std::string> files;
  // The notes tell the user what was assumed or left out.
  std::vector<std::string> notes;

  // The first and the last layer end in a clamp or a sigmoid, and the others in a ReLU.
  bool has_bounded_output(size_t layer) const { return layer == 0 || layer + 1 == layers.size(); }
};

// Throws unless the weights have a layer's shape, and f16 can hold them.
Layer make_layer(std::string name, const Tensor& weights);

// The name of a layer's result.
std::string layer_stage(size_t layer);

}  // namespace ulpscope::cnn
