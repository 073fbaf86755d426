#pragma once

// The steps that write NAF's graph, and what they share.

#include <cstdint>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "models/naf/checkpoint.h"

namespace ulpscope::naf {

inline constexpr int64_t kStackChannels = 128;
inline constexpr int64_t kGuideChannels = 2 * kStackChannels;
inline constexpr int64_t kHeads = 4;
inline constexpr int64_t kHeadWidth = kGuideChannels / kHeads;
// A point is interpolated from the four pixels around it, its corners.
inline constexpr int64_t kCorners = 4;

// What becomes of a tap that falls outside the grid of values.
enum class Border : uint8_t {
  zero,   // Its score and its value are 0, so it still has a weight in the softmax.
  mask,   // It takes no part.
  clamp,  // It reads the nearest cell.
  slide,  // The window moves inward, so that no tap is outside.
};

struct Geometry {
  // These come from --set.
  std::vector<int64_t> targets;
  int64_t window = 0;
  Border border = Border::zero;
  // These come from the shapes of the inputs.
  int64_t image_height = 0;
  int64_t image_width = 0;
  int64_t grid = 0;
  int64_t value_channels = 0;
  int64_t points = 0;

  int64_t cells() const { return grid * grid; }
};

// Returns a stage's name, such as "t16.q".
std::string stage_name(int64_t target, std::string_view part);

// Adds the steps from the image to the stage `encoded`, which is [1, 256, height, width].
ValueId add_encoder(GraphBuilder& graph, const Checkpoint& checkpoint, ValueId image);

// Where the points fall among the pixels of one target.
struct Corners {
  ValueId pixels;   // [points * 4]
  ValueId cells;    // [points, 4]
  ValueId weights;  // [points, 4, 1]
};

Corners add_corners(GraphBuilder& graph, const Geometry& geometry, int64_t target, ValueId uv);

struct QueriesAndKeys {
  ValueId queries;  // [heads, points * 4, 64], for the corner pixels only
  ValueId keys;     // [cells, 256]
};

QueriesAndKeys add_queries_and_keys(GraphBuilder& graph, const Geometry& geometry, int64_t target, ValueId encoded,
                                    ValueId periods, const Corners& corners);

// Returns the features at the points, as [points, value channels].
ValueId add_attention(GraphBuilder& graph, const Geometry& geometry, int64_t target, const Corners& corners,
                      const QueriesAndKeys& guide, ValueId values);

// Multiplies the dot products of queries and keys by 1 / sqrt(64).
ValueId scaled_scores(GraphBuilder& graph, ValueId products);

}  // namespace ulpscope::naf
