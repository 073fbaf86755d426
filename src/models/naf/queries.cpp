// Queries and keys: the guide is pooled to the target's size and rotated, and then pooled again to the grid.
//
// At production sizes the queries are too large to hold, since `check` carries 17 versions of each value. But all that
// is needed of them is the keys and a few pixels, and no step mixes one rotary pair of channels with another. So a
// large target is taken in bands of channels, and the queries are put together only if a port has dumped them.

#include <algorithm>
#include <numbers>

#include "models/naf/architecture.h"

namespace ulpscope::naf {
namespace {

// Channel p of a head pairs with channel p + 32. The first 16 pairs turn with the row, and the rest with the column.
constexpr int64_t kPairs = kHeadWidth / 2;
constexpr int64_t kPairsPerAxis = kPairs / 2;
// A value of kMostBandElements elements takes 140 MB in `check`.
constexpr int64_t kMostBandElements = int64_t{1} << 20;
constexpr int64_t kMostDenseScores = int64_t{1} << 21;

// A band holds the same pairs from each of some heads.
struct Band {
  int64_t first_head = 0;
  int64_t heads = 0;
  int64_t first_pair = 0;
  int64_t pairs = 0;

  int64_t width() const { return heads * 2 * pairs; }

  std::vector<int64_t> channels() const {
    std::vector<int64_t> list;
    for (int64_t half = 2 * first_head; half < 2 * (first_head + heads); ++half) {
      for (int64_t pair = first_pair; pair < first_pair + pairs; ++pair) list.push_back(half * kPairs + pair);
    }
    return list;
  }
};

std::vector<Band> bands_for(int64_t target) {
  int64_t width = kGuideChannels;
  while (width > 2 && width * target * target > kMostBandElements) width /= 2;
  const int64_t heads = std::max<int64_t>(width / kHeadWidth, 1);
  const int64_t pairs = std::min(width, kHeadWidth) / 2;
  std::vector<Band> bands;
  for (int64_t head = 0; head < kHeads; head += heads) {
    for (int64_t pair = 0; pair < kPairs; pair += pairs) bands.push_back({head, heads, pair, pairs});
  }
  return bands;
}

// Output i of `to` is the mean of the inputs from floor(i from / to) up to, but not including, ceil((i + 1) from / to).
ValueId pool_axis(GraphBuilder& graph, ValueId x, int64_t axis, int64_t from, int64_t to) {
  const auto begin = [&](int64_t i) { return i * from / to; };
  const auto end = [&](int64_t i) { return ((i + 1) * from + to - 1) / to; };
  int64_t widest = 0;
  for (int64_t i = 0; i < to; ++i) widest = std::max(widest, end(i) - begin(i));
  std::vector<int64_t> taps;
  std::vector<double> weights;
  for (int64_t i = 0; i < to; ++i) {
    for (int64_t tap = begin(i); tap < begin(i) + widest; ++tap) {
      taps.push_back(std::min(tap, end(i) - 1));
      weights.push_back(tap < end(i) ? 1 / static_cast<double>(end(i) - begin(i)) : 0);
    }
  }
  if (widest == 1) return graph.gather(x, axis, graph.integers(taps));
  // This is not written as a matrix product, which would have its operands rounded.
  const ValueId terms = graph.gather(x, axis, graph.integers(taps, {to, widest}));
  const ValueId tap_weights = graph.literal(Format::f32, axis == 2 ? Shape{to, widest, 1} : Shape{to, widest}, weights);
  return graph.op("ReduceSum", {graph.op("Mul", {terms, tap_weights}), graph.integers({axis + 1})},
                  {{"keepdims", int64_t{0}}});
}

// Adaptive averaging of [1, channels, height, width] to a square.
ValueId pool(GraphBuilder& graph, ValueId x, int64_t height, int64_t width, int64_t size) {
  if (height == size && width == size) return x;
  if (height % size != 0 || width % size != 0) {
    return pool_axis(graph, pool_axis(graph, x, 2, height, size), 3, width, size);
  }
  const std::vector<int64_t> window = {height / size, width / size};
  return graph.op("AveragePool", {x}, {{"kernel_shape", window}, {"strides", window}});
}

class TargetGuide {
 public:
  TargetGuide(GraphBuilder& graph, const Geometry& geometry, int64_t target, ValueId periods)
      : graph_(graph), geometry_(geometry), target_(target), bands_(bands_for(target)) {
    begin("q");
    std::vector<double> centres(target);
    for (int64_t t = 0; t < target; ++t) centres[t] = static_cast<double>(2 * t + 1) / static_cast<double>(target) - 1;
    // The angles are computed in the graph and not in a table, so that the rounding of an f32 angle is accounted for.
    const ValueId positions = graph.literal(Format::f32, {target, 1}, centres);
    const ValueId angles = graph.op("Div", {graph.op("Mul", {positions, graph.number(2 * std::numbers::pi)}), periods});
    cos_ = graph.op("Cos", {angles});
    sin_ = graph.op("Sin", {angles});
  }

  QueriesAndKeys build(ValueId encoded, const Corners& corners) {
    const Maps guide = bands_.size() == 1 ? build_whole(encoded, corners) : build_in_bands(encoded, corners);
    begin("k");
    const ValueId keys = graph_.stage(graph_.reshape(guide.keys, {kGuideChannels, geometry_.grid, geometry_.grid}));
    begin("k_pixels");
    const ValueId cell_keys = graph_.stage(graph_.transpose(graph_.reshape(keys, {kGuideChannels, -1}), {1, 0}));
    add_dense_scores(guide.queries, cell_keys);
    begin("window_scores");
    return {by_head(guide.corner_queries), cell_keys};
  }

 private:
  // Channels come first, after a batch of one.
  struct Maps {
    ValueId queries;
    ValueId keys;
    ValueId corner_queries;
  };

  void begin(std::string_view part) { graph_.begin(stage_name(target_, part)); }

  Maps build_whole(ValueId encoded, const Corners& corners) {
    begin("pooled");
    const ValueId pooled = graph_.stage(pool_to_target(encoded));
    begin("q_pixels");
    const ValueId pixels = graph_.stage(rotate(pooled, bands_[0]));
    begin("q");
    const ValueId queries = graph_.stage(to_channels_first(pixels));
    begin("k");
    return reduce(queries, kGuideChannels, corners);
  }

  Maps build_in_bands(ValueId encoded, const Corners& corners) {
    std::vector<Maps> pieces;
    for (const Band& band : bands_) {
      begin("q");
      const ValueId pooled = pool_to_target(graph_.gather(encoded, 1, graph_.integers(band.channels())));
      const ValueId queries = to_channels_first(rotate(pooled, band));
      begin("k");
      pieces.push_back(reduce(queries, band.width(), corners));
    }
    begin("q");
    const ValueId queries = graph_.stage(join(pieces, &Maps::queries));
    begin("q_pixels");
    graph_.stage(graph_.transpose(graph_.reshape(queries, {kGuideChannels, -1}), {1, 0}));
    begin("k");
    return {queries, join(pieces, &Maps::keys), join(pieces, &Maps::corner_queries)};
  }

  ValueId pool_to_target(ValueId x) { return pool(graph_, x, geometry_.image_height, geometry_.image_width, target_); }

  // The cosines or the sines of a band, which broadcast to [target, target, heads, 2 pairs].
  ValueId spread(ValueId table, const Band& band) {
    std::vector<ValueId> pieces;
    for (const int64_t axis : {0, 1}) {
      const int64_t first = std::max<int64_t>(band.first_pair - axis * kPairsPerAxis, 0);
      const int64_t count = std::min(band.first_pair + band.pairs - axis * kPairsPerAxis, kPairsPerAxis) - first;
      if (count <= 0) continue;
      Shape along_axis = {1, 1, 1, count};
      along_axis[axis] = target_;
      const ValueId columns = graph_.reshape(graph_.slice(table, 1, first, first + count), along_axis);
      pieces.push_back(count == band.pairs ? columns : graph_.expand(columns, {target_, target_, 1, count}));
    }
    const ValueId half = graph_.concat_if_several(pieces, 3);
    return graph_.concat({half, half}, 3);
  }

  // Applies the rotary embedding, and returns [pixels, channels]. It is spelled x cos + (-b, a) sin, which the search
  // for causes recognises.
  ValueId rotate(ValueId pooled, const Band& band) {
    const ValueId x =
        graph_.reshape(graph_.transpose(pooled, {0, 2, 3, 1}), {target_, target_, band.heads, 2 * band.pairs});
    const ValueId turned = graph_.concat(
        {graph_.op("Neg", {graph_.slice(x, 3, band.pairs, 2 * band.pairs)}), graph_.slice(x, 3, 0, band.pairs)}, 3);
    const ValueId sum =
        graph_.op("Add", {graph_.op("Mul", {x, spread(cos_, band)}), graph_.op("Mul", {turned, spread(sin_, band)})});
    return graph_.reshape(sum, {-1, band.width()});
  }

  ValueId to_channels_first(ValueId pixels) {
    return graph_.reshape(graph_.transpose(pixels, {1, 0}), {1, -1, target_, target_});
  }

  Maps reduce(ValueId queries, int64_t channels, const Corners& corners) {
    return {queries, pool(graph_, queries, target_, target_, geometry_.grid),
            graph_.gather(graph_.reshape(queries, {1, channels, -1}), 2, corners.pixels)};
  }

  ValueId join(const std::vector<Maps>& pieces, ValueId Maps::* member) {
    std::vector<ValueId> values;
    std::vector<int64_t> places(kGuideChannels);
    int64_t place = 0;
    for (size_t i = 0; i < pieces.size(); ++i) {
      values.push_back(pieces[i].*member);
      for (const int64_t channel : bands_[i].channels()) places[channel] = place++;
    }
    return graph_.gather(graph_.concat_if_several(values, 1), 1, graph_.integers(places));
  }

  // Rearranges the queries to [heads, pixels, 64].
  ValueId by_head(ValueId queries) {
    return graph_.transpose(graph_.reshape(queries, {kHeads, kHeadWidth, -1}), {0, 2, 1});
  }

  // Adds the scores of every pixel against every cell, for ports that dump them. The output does not depend on them.
  void add_dense_scores(ValueId queries, ValueId cell_keys) {
    if (kHeads * target_ * target_ * geometry_.cells() > kMostDenseScores) return;
    begin("scores");
    const ValueId keys = graph_.transpose(graph_.reshape(cell_keys, {-1, kHeads, kHeadWidth}), {1, 2, 0});
    graph_.stage(scaled_scores(graph_, graph_.op("MatMul", {by_head(queries), keys})));
  }

  GraphBuilder& graph_;
  const Geometry& geometry_;
  int64_t target_;
  std::vector<Band> bands_;
  // Both tables are [target, 16].
  ValueId cos_ = kNoValue;
  ValueId sin_ = kNoValue;
};

}  // namespace

QueriesAndKeys add_queries_and_keys(GraphBuilder& graph, const Geometry& geometry, int64_t target, ValueId encoded,
                                    ValueId periods, const Corners& corners) {
  return TargetGuide(graph, geometry, target, periods).build(encoded, corners);
}

}  // namespace ulpscope::naf
