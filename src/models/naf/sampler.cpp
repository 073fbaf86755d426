// Neighbourhood attention at the four pixels around each point, and their bilinear mean. The dense map is never formed:
// each pixel's probabilities take its bilinear weight, and the values are summed once.

#include <algorithm>
#include <cmath>
#include <limits>

#include "models/naf/architecture.h"

namespace ulpscope::naf {
namespace {

// The row or column that a tap reads, or -1 if it is outside.
int64_t tap_position(const Geometry& geometry, int64_t centre, int64_t tap) {
  int64_t first = centre - geometry.window / 2;
  if (geometry.border == Border::slide) first = std::max<int64_t>(std::min(first, geometry.grid - geometry.window), 0);
  const int64_t nearest = std::clamp<int64_t>(first + tap, 0, geometry.grid - 1);
  return nearest == first + tap || geometry.border == Border::clamp ? nearest : -1;
}

// Lists the cells in each cell's window, row by row. A tap outside the grid reads an extra cell after the last.
std::vector<int64_t> window_table(const Geometry& geometry) {
  std::vector<int64_t> table;
  for (int64_t cell = 0; cell < geometry.cells(); ++cell) {
    for (int64_t tap = 0; tap < geometry.window * geometry.window; ++tap) {
      const int64_t row = tap_position(geometry, cell / geometry.grid, tap / geometry.window);
      const int64_t column = tap_position(geometry, cell % geometry.grid, tap % geometry.window);
      table.push_back(row < 0 || column < 0 ? geometry.cells() : row * geometry.grid + column);
    }
  }
  return table;
}

// Reshapes [cells, channels] to [cells + 1, heads, channels of a head], with zeros in the extra cell.
ValueId with_outside_cell(GraphBuilder& graph, const Geometry& geometry, ValueId x) {
  return graph.reshape(graph.op("Pad", {x, graph.integers({0, 0, 1, 0})}), {geometry.cells() + 1, kHeads, -1});
}

// Returns the row-major index of each (x, y) along the last axis.
ValueId flat_index(GraphBuilder& graph, ValueId xy, int64_t width) {
  return graph.op("ReduceSum", {graph.op("Mul", {xy, graph.integers({1, width})}), graph.integers({-1})},
                  {{"keepdims", int64_t{0}}});
}

}  // namespace

ValueId scaled_scores(GraphBuilder& graph, ValueId products) {
  return graph.op("Mul", {products, graph.number(1 / std::sqrt(kHeadWidth))});
}

Corners add_corners(GraphBuilder& graph, const Geometry& geometry, int64_t target, ValueId uv) {
  graph.begin(stage_name(target, "corners"));
  const auto size = static_cast<double>(target);
  const ValueId one = graph.number(1);
  // The position u T - 1/2 is computed through 2 u - 1, as grid_sample takes it. That form has the larger rounding
  // error, so it covers ports that use either.
  const ValueId grid = graph.op("Sub", {graph.op("Mul", {graph.reshape(uv, {-1, 1, 2}), graph.number(2)}), one});
  const ValueId scaled = graph.op("Mul", {graph.op("Add", {grid, one}), graph.number(size / 2)});
  const ValueId position =
      graph.op("Clip", {graph.op("Sub", {scaled, graph.number(0.5)}), graph.number(0), graph.number(size - 1)});

  // The positions are clipped again as integers, since a narrow format may round the last one up.
  const auto on_image = [&](ValueId xy) { return graph.op("Clip", {xy, graph.integer(0), graph.integer(target - 1)}); };
  const ValueId first = on_image(graph.op("Cast", {position}, {{"to", Format::i64}}));
  const ValueId steps = graph.integers({0, 0, 1, 0, 0, 1, 1, 1}, {kCorners, 2});
  const ValueId xy = on_image(graph.op("Add", {first, steps}));

  const ValueId fraction = graph.op("Sub", {position, graph.op("Cast", {first}, {{"to", Format::f32}})});
  const ValueId axis_weights =
      graph.op("Where", {graph.op("Equal", {steps, graph.integer(1)}), fraction, graph.op("Sub", {one, fraction})});
  const ValueId dilation = graph.integer(target / geometry.grid);
  return {.pixels = graph.reshape(flat_index(graph, xy, target), {-1}),
          .cells = flat_index(graph, graph.op("Div", {xy, dilation}), geometry.grid),
          .weights = graph.op("Mul", {graph.slice(axis_weights, 2, 0, 1), graph.slice(axis_weights, 2, 1, 2)})};
}

ValueId add_attention(GraphBuilder& graph, const Geometry& geometry, int64_t target, const Corners& corners,
                      const QueriesAndKeys& guide, ValueId values) {
  const int64_t points = geometry.points;
  const int64_t taps = geometry.window * geometry.window;
  // Scoring every cell and picking the window takes less memory than gathering each window's keys, up to a grid of 72.
  graph.begin(stage_name(target, "window_scores"));
  const ValueId windows = graph.integers(window_table(geometry), {geometry.cells(), taps});
  const ValueId cells = graph.expand(graph.gather(windows, 0, corners.cells), {kHeads, points, kCorners, taps});
  const ValueId keys = graph.transpose(with_outside_cell(graph, geometry, guide.keys), {1, 2, 0});
  const ValueId products = graph.reshape(graph.op("MatMul", {guide.queries, keys}), {kHeads, points, kCorners, -1});
  ValueId scores = scaled_scores(graph, graph.op("GatherElements", {products, cells}, {{"axis", int64_t{3}}}));
  if (geometry.border == Border::mask) {
    const ValueId is_inside = graph.op("Less", {cells, graph.integer(geometry.cells())});
    scores = graph.op("Where", {is_inside, scores, graph.number(-std::numeric_limits<double>::infinity())});
  }
  scores = graph.stage(scores);

  graph.begin(stage_name(target, "window_probabilities"));
  const ValueId probabilities = graph.stage(graph.op("Softmax", {scores}));

  graph.begin(stage_name(target, "output"));
  const auto by_point = [&](ValueId x) { return graph.reshape(x, {kHeads, points, -1}); };
  const ValueId cell_weights = graph.op("ScatterElements",
                                        {graph.expand(graph.number(0), {kHeads, points, geometry.cells() + 1}),
                                         by_point(cells), by_point(graph.op("Mul", {probabilities, corners.weights}))},
                                        {{"axis", int64_t{2}}, {"reduction", std::string("add")}});
  const ValueId features =
      graph.op("MatMul", {cell_weights, graph.transpose(with_outside_cell(graph, geometry, values), {1, 0, 2})});
  return graph.reshape(graph.transpose(features, {1, 0, 2}), {points, geometry.value_channels});
}

}  // namespace ulpscope::naf
