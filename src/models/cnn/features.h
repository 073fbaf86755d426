#pragma once

#include <cstdint>

#include "graph/builder.h"
#include "models/cnn/parameters.h"

namespace ulpscope::cnn {

struct ImageSize {
  int64_t height = 1;
  int64_t width = 1;
};

// Stages are [height, width, channel], as texels are. ONNX's operators want [1, channel, height, width].
ValueId to_planes(GraphBuilder& graph, ValueId pixels);
ValueId to_pixels(GraphBuilder& graph, ValueId planes);

// Adds the stage "static": the image at its mip level, then u, v, the sine and 1.
ValueId add_static_features(GraphBuilder& graph, ValueId image, ImageSize size, const Parameters& parameters);

}  // namespace ulpscope::cnn
