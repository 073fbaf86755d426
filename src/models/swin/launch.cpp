#include "models/swin/launch.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "models/swin/block.h"
#include "models/swin/probes.h"

namespace ulpscope::swin {
namespace {

using Blocks = std::span<const Point>;

Tensor integers(Shape shape, const std::vector<int64_t>& numbers) {
  return Tensor::from_values(Format::i32, std::move(shape), std::vector<double>(numbers.begin(), numbers.end()));
}

class LayerLaunch {
 public:
  LayerLaunch(const LayerSetup& setup, std::span<const Tensor> inputs, StageSink& sink, const MmaStepSink* steps)
      : setup_(setup),
        layer_(setup.layer),
        grid_(grid_of(setup, inputs)),
        sink_(sink),
        steps_(steps),
        layer_sink_(layer_, sink),
        kernel_(layer_, pass_weights(), *setup.unit),
        input_(pass_input(Stage::input, inputs[0])),
        skip_(layer_.is_decoder() ? pass_input(Stage::skip, inputs[1]) : Bytes()) {}

  void run() {
    if (steps_ != nullptr || layer_sink_.wants_any(Stage::blocks, Stage::out) ||
        layer_sink_.wants_any(Stage::merge_in, Stage::merge_acc) || setup_.blocks_are_set) {
      choose_blocks();
    }
    for (const Point block : grid_.blocks()) {
      if (std::ranges::find(shown_, block) == shown_.end()) others_.push_back(block);
    }
    ShowingProbe probe(layer_, std::ssize(shown_), layer_sink_, steps_, nan_scores_);
    const ThreadBlock showing(kernel_, probe);

    const Tile out = shown_.empty() ? Tile() : transform(showing, shown_);
    Bytes output;
    if (layer_sink_.wants(Stage::output) || wants_merged()) output = store_output(out);
    if (layer_.merges()) merge(showing, out, output);
    if (steps_ != nullptr && steps_through_all(grid_)) step_through_others();
    if (nan_scores_.count > 0) {
      sink_.note(fmt::format("{} attention scores are NaN. They spread here, but a kernel's clamp may hide them.",
                             nan_scores_.count.load()));
    }
  }

 private:
  Weights pass_weights() {
    const auto [width, height] = grid_.size();
    layer_sink_.pass(Stage::config,
                     integers({8}, {layer_.channels, layer_.heads, layer_.merge_outputs, layer_.expand_inputs, width,
                                    height, setup_.shift.x, setup_.shift.y}));
    return unpack_weights(layer_, codes_in(Format::u8, layer_sink_.pass(Stage::weights, setup_.weights)));
  }

  Bytes pass_input(Stage stage, const Tensor& given) {
    const Tensor tensor = as_codes_of(Format::e4m3, given);
    if (tensor.format() != Format::e4m3) {
      sink_.note(fmt::format("{} is given as {}, and its values are taken to the nearest e4m3", row_of(stage).name,
                             name_of(tensor.format())));
    }
    return codes_in(Format::e4m3,
                    layer_sink_.pass(stage, {Format::e4m3, tensor.shape(), codes_in(Format::e4m3, tensor)}));
  }

  void choose_blocks() {
    const auto [across, down] = grid_.extent();
    shown_ = setup_.shows_all_blocks ? grid_.blocks() : setup_.blocks;
    if (shown_.empty()) shown_ = across * down == 1 ? grid_.blocks() : std::vector<Point>{{}, {across - 1, down - 1}};
    std::vector<int64_t> pairs;
    for (const Point block : shown_) pairs.insert(pairs.end(), {block.x, block.y});
    shown_ = blocks_in(layer_sink_.pass(Stage::blocks, integers({std::ssize(shown_), 2}, pairs)));
    require(std::ssize(shown_) <= kMaxShownBlocks,
            "the stages of {} blocks are asked for, and the limit is {}. Pick fewer with --set blocks=.", shown_.size(),
            kMaxShownBlocks);
    for (const Point block : shown_) {
      require(block.x < across && block.y < down,
              "block {}:{} is outside the grid of {} x {} blocks. Pick others with --set blocks=.", block.x, block.y,
              across, down);
    }
  }

  bool wants_merged() const { return layer_sink_.wants_any(Stage::merged, Stage::merged_noclamp); }

  Tile transform(const ThreadBlock& block, Blocks blocks) const {
    if (!layer_.is_decoder()) return block.transform(grid_.load(input_, layer_.channels, blocks));
    return block.transform(block.expand(grid_.halved().load(input_, layer_.expand_inputs, blocks),
                                        grid_.load(skip_, layer_.channels, blocks)));
  }

  void for_other_blocks(int64_t group, FunctionRef<void(const ThreadBlock&, Blocks)> body) {
    const ThreadBlock block(kernel_, nan_scores_);
    parallel_for(std::ssize(others_), group,
                 [&](int64_t begin, int64_t end) { body(block, Blocks(others_).subspan(begin, end - begin)); });
  }

  // A kernel also merges the cells that it does not store, so these steps cannot start from `output`.
  void step_through_others() {
    SteppingProbe probe(layer_sink_, steps_);
    const ThreadBlock block(kernel_, probe);
    for (const Point& other : others_) {
      const Tile out = transform(block, {&other, 1});
      if (layer_.merges()) block.merge(out);
    }
  }

  Bytes store_output(const Tile& out) {
    const Shape shape = grid_.tensor_shape(layer_.channels);
    std::vector<std::byte> codes(element_count(shape));
    grid_.store(out, shown_, codes);
    for_other_blocks(1,
                     [&](const ThreadBlock& block, Blocks some) { grid_.store(transform(block, some), some, codes); });
    return codes_in(Format::e4m3,
                    layer_sink_.pass(Stage::output, {Format::e4m3, shape, Bytes::adopt(std::move(codes))}));
  }

  // The tokens of a cell that is stored are all stored too, so `merged` follows from `output` alone.
  void merge(const ThreadBlock& showing, const Tile& out, const Bytes& output) {
    if (layer_sink_.was_replaced(Stage::output) && !layer_sink_.was_replaced(Stage::out)) reload(out, output);
    const Tile sums = shown_.empty() ? Tile() : showing.merge(out);
    if (!wants_merged()) return;

    const BlockGrid cells = grid_.halved();
    const Shape shape = cells.tensor_shape(layer_.merge_outputs);
    std::vector<std::byte> merged(element_count(shape));
    std::vector<std::byte> unclamped(layer_sink_.wants(Stage::merged_noclamp) ? merged.size() : 0);
    const auto store = [&](const Tile& acc, Blocks blocks) {
      cells.store(q(setup_.merge_clamp ? clamp(acc, kMergeLimit) : acc), blocks, merged);
      if (!unclamped.empty()) cells.store(q(acc), blocks, unclamped);
    };
    store(sums, shown_);
    // Four blocks have as many cells as one has tokens, which is enough rows to pay for a pass over the weights.
    for_other_blocks(kQuadrants, [&](const ThreadBlock& block, Blocks some) {
      store(block.merge(grid_.load(output, layer_.channels, some)), some);
    });
    layer_sink_.pass(Stage::merged, {Format::e4m3, shape, Bytes::adopt(std::move(merged))});
    if (!unclamped.empty())
      layer_sink_.pass(Stage::merged_noclamp, {Format::e4m3, shape, Bytes::adopt(std::move(unclamped))});
  }

  // Overwrites those tokens of the shown blocks that `output` has.
  void reload(const Tile& out, const Bytes& output) const {
    const Tile stored = grid_.load(output, layer_.channels, shown_);
    for (int64_t row = 0; row < out.rows(); ++row) {
      if (!grid_.contains(grid_.pixel(shown_[row / kBlockTokens], row % kBlockTokens))) continue;
      std::ranges::copy(stored.row(row), out.row(row).begin());
    }
  }

  const LayerSetup& setup_;
  const Layer& layer_;
  BlockGrid grid_;
  StageSink& sink_;
  const MmaStepSink* steps_;
  LayerSink layer_sink_;
  LayerKernel kernel_;
  Bytes input_;
  Bytes skip_;
  std::vector<Point> shown_;
  std::vector<Point> others_;
  NanScoreCounter nan_scores_;
};

}  // namespace

BlockGrid grid_of(const LayerSetup& setup, std::span<const Tensor> inputs) {
  const Layer& layer = setup.layer;
  const Shape& full = inputs.back().shape();
  require(full.size() == 4, "{} has the shape {}, but needs [{}, H, W, {}]. Reshape it, or --set W and H.",
          layer.is_decoder() ? "skip" : "input", shape_text(full), layer.channels / kRun, kRun);
  const BlockGrid grid({setup.width.value_or(full[2]), setup.height.value_or(full[1])}, setup.shift);
  if (layer.merges()) grid.halved();
  const auto require_shape = [&](std::string_view name, const Tensor& tensor, const Shape& shape) {
    require(tensor.shape() == shape, "{} has the shape {}, but this layer takes {} at W = {} and H = {}.", name,
            shape_text(tensor.shape()), shape_text(shape), grid.size().x, grid.size().y);
  };
  require_shape("input", inputs[0], input_shape(layer, grid));
  if (layer.is_decoder()) require_shape("skip", inputs[1], grid.tensor_shape(layer.channels));
  return grid;
}

bool steps_through_all(const BlockGrid& grid) { return grid.extent().x * grid.extent().y <= kMaxShownBlocks; }

void launch(const LayerSetup& setup, std::span<const Tensor> inputs, StageSink& sink, const MmaStepSink* steps) {
  LayerLaunch(setup, inputs, sink, steps).run();
}

}  // namespace ulpscope::swin
