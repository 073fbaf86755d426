#pragma once

// What stands between the blocks of a launch and a StageSink.

#include <atomic>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "models/swin/block.h"
#include "models/swin/stages.h"
#include "tensor/exact_model.h"

namespace ulpscope::swin {

// Values that the format does not hold are rounded to it, as storing them would.
Bytes codes_in(Format format, const Tensor& tensor);

// The sink, in the terms of one layer.
class Channel {
 public:
  Channel(const Layer& layer, StageSink& sink) : stages_(stages_of(layer)), sink_(sink) {}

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

// Several threads may share one.
class NanScoreCounter : public Probe {
 public:
  Tile pass(Stage stage, const Tile& value) override;

  std::atomic<int64_t> count = 0;
};

// Passes the products to `steps`, if it is there, one instruction's depth at a time.
class SteppingProbe : public Probe {
 public:
  SteppingProbe(Channel& channel, const MmaStepSink* steps) : channel_(channel), steps_(steps) {}

  void multiply(Stage stage, const Mma& mma, const Matrix& a, const Matrix& b, const Product& d) override;

 protected:
  Channel& channel_;

 private:
  const MmaStepSink* steps_;
};

// Also passes the stages of the shown blocks through `next` and then the sink.
class ShowingProbe : public SteppingProbe {
 public:
  ShowingProbe(const Layer& layer, int64_t blocks, Channel& channel, const MmaStepSink* steps, Probe& next)
      : SteppingProbe(channel, steps), heads_(layer.heads), blocks_(blocks), next_(next) {}

  Tile pass(Stage stage, const Tile& value) override;

 private:
  Shape shape_of(Stage stage, const Tile& value) const;

  int64_t heads_;
  int64_t blocks_;
  Probe& next_;
};

}  // namespace ulpscope::swin
