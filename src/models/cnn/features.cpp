#include "models/cnn/features.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "models/cnn/network.h"

namespace ulpscope::cnn {
namespace {

// How many pixels of an axis a texel of the mip level covers. As on a GPU, each level halves the extent and rounds
// down, until it is 1.
int64_t footprint(int64_t extent, int64_t level) {
  return std::min(int64_t{1} << level, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(extent))));
}

std::vector<int64_t> covering_texels(int64_t extent, int64_t level) {
  std::vector<int64_t> texels(extent);
  for (int64_t i = 0; i < extent; ++i) texels[i] = std::min(i >> level, extent / footprint(extent, level) - 1);
  return texels;
}

ValueId read_mip_level(GraphBuilder& graph, ValueId image, ImageSize size, const Parameters& parameters) {
  const int64_t level = parameters.mip_level;
  if (level == 0) return image;
  const std::vector<int64_t> block = {footprint(size.height, level), footprint(size.width, level)};
  const ValueId mip = graph.op("AveragePool", {to_planes(graph, image)}, {{"kernel_shape", block}, {"strides", block}});
  if (parameters.bilinear_mips) {
    const ValueId full_size = graph.integers({1, kLayerChannels, size.height, size.width});
    return to_pixels(graph,
                     graph.op("Resize", {mip, kNoValue, kNoValue, full_size}, {{"mode", std::string("linear")}}));
  }
  const ValueId rows = graph.gather(mip, 2, graph.integers(covering_texels(size.height, level)));
  return to_pixels(graph, graph.gather(rows, 3, graph.integers(covering_texels(size.width, level))));
}

double coordinate(int64_t index, int64_t extent, Coordinates convention) {
  const double offset = convention == Coordinates::half_pixel ? 0.5 : 0;
  const int64_t span = convention == Coordinates::align_corners ? std::max<int64_t>(extent - 1, 1) : extent;
  return (static_cast<double>(index) + offset) / static_cast<double>(span);
}

ValueId position_features(GraphBuilder& graph, ImageSize size, const Parameters& parameters) {
  std::vector<double> features;
  features.reserve(size.height * size.width * 4);
  for (int64_t y = 0; y < size.height; ++y) {
    const double down = coordinate(y, size.height, parameters.coordinates);
    const double v = parameters.flips_v ? 1 - down : down;
    for (int64_t x = 0; x < size.width; ++x) {
      const double u = coordinate(x, size.width, parameters.coordinates);
      features.insert(features.end(),
                      {u, v, std::sin(parameters.sine_frequency() * (parameters.sine_of_u ? u : v)), 1});
    }
  }
  return graph.literal(Format::f64, {size.height, size.width, 4}, features);
}

}  // namespace

ValueId to_planes(GraphBuilder& graph, ValueId pixels) {
  return graph.unsqueeze(graph.transpose(pixels, {2, 0, 1}), {0});
}

ValueId to_pixels(GraphBuilder& graph, ValueId planes) {
  return graph.transpose(graph.squeeze(planes, {0}), {1, 2, 0});
}

ValueId add_static_features(GraphBuilder& graph, ValueId image, ImageSize size, const Parameters& parameters) {
  graph.begin("static");
  const ValueId colours = read_mip_level(graph, image, size, parameters);
  const ValueId positions = graph.op("CastLike", {position_features(graph, size, parameters), image});
  return graph.stage(graph.concat({colours, positions}, 2));
}

}  // namespace ulpscope::cnn
