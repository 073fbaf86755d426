#pragma once

// Passes the stages and MMA steps of a launch's blocks to their sinks.

#include <atomic>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "models/swin/block.h"
#include "models/swin/stages.h"
#include "tensor/exact_model.h"

namespace ulpscope::swin {

// Returns the tensor's codes in `format`. Values that the format does not hold are rounded, as storing them would do.
Bytes codes_in(Format format, const Tensor& tensor);

// Wraps a StageSink, so that it is addressed by Stage and not by a layer's index of that stage.
class LayerSink {
 public:
  LayerSink(const Layer& layer, StageSink& sink) : stages_(stages_of(layer)), sink_(sink) {}

  size_t index_of(Stage stage) const;
  bool wants(Stage stage) const;
  bool wants_any(Stage first, Stage last) const;
  // Returns the tensor to go on with.
  Tensor pass(Stage stage, const Tensor& value);
  bool was_replaced(Stage stage) const { return replaced_[static_cast<size_t>(stage)]; }

 private:
  std::vector<Stage> stages_;
  StageSink& sink_;
  std::bitset<kStages.size()> replaced_;
};

// Counts the attention scores that are NaN. Several threads may share one counter.
class NanScoreCounter : public BlockProbe {
 public:
  Tile pass(Stage stage, const Tile& value) override;

  std::atomic<int64_t> count = 0;
};

// Passes the products to `steps`, unless that is null, one instruction's depth at a time.
class SteppingProbe : public BlockProbe {
 public:
  SteppingProbe(LayerSink& layer_sink, const MmaStepSink* steps) : layer_sink_(layer_sink), steps_(steps) {}

  void multiply(Stage stage, const Mma& mma, const Matrix& a, const Matrix& b, const Product& d) override;

 protected:
  LayerSink& layer_sink_;

 private:
  const MmaStepSink* steps_;
};

// In addition to the MMA steps, this passes the stages of the shown blocks through `next` and then the sink.
class ShowingProbe : public SteppingProbe {
 public:
  ShowingProbe(const Layer& layer, int64_t blocks, LayerSink& layer_sink, const MmaStepSink* steps, BlockProbe& next)
      : SteppingProbe(layer_sink, steps), heads_(layer.heads), blocks_(blocks), next_(next) {}

  Tile pass(Stage stage, const Tile& value) override;

 private:
  Shape shape_of(Stage stage, const Tile& value) const;

  int64_t heads_;
  int64_t blocks_;
  BlockProbe& next_;
};

}  // namespace ulpscope::swin
