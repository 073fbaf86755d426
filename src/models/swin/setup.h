#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "models/swin/grid.h"
#include "models/swin/layer.h"
#include "numeric/mma/units.h"
#include "tensor/tensor.h"

namespace ulpscope::swin {

// The stages of the shown blocks are all in memory at once, as f64: up to 3 MB a block.
inline constexpr int64_t kMaxShownBlocks = 1024;
inline constexpr int64_t kMaxSide = 1 << 16;

// The layer, weights and options that FILE and --set give together.
struct LayerSetup {
  Layer layer;
  Point shift;
  // The values of --set W and H. If they are not set, the sizes follow the inputs.
  std::optional<int64_t> width;
  std::optional<int64_t> height;

  Tensor weights;
  std::optional<Tensor> input;
  std::optional<Tensor> skip;

  const MatrixUnit* unit = &parse_unit("exact");
  bool merge_clamp = true;

  // The stages of these blocks are shown, or else those of the first and the last.
  std::vector<Point> blocks;
  bool shows_all_blocks = false;
  // Whether --set chose the blocks, so that a port's own list must agree.
  bool blocks_are_set = false;

  std::vector<std::string> files;
};

LayerSetup read_setup(const std::string& file, std::span<const std::string> assignments);

// The shape of `input`, which a decoder has at half resolution.
Shape input_shape(const Layer& layer, const BlockGrid& grid);

// Reads a list of blocks from a tensor that has bx and by for each.
std::vector<Point> blocks_in(const Tensor& pairs);

}  // namespace ulpscope::swin
