#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pairing/pairing.h"
#include "tensor/exact_model.h"
#include "tensor/trace.h"

namespace ulpscope {

// A stage of the model beside the port's dump of it.
struct ReplayedStage {
  Pair pair;
  Tensor expected;
  // The port's tensor, with integers read as the codes of the stage's format.
  NamedTensor dumped;
  // This holds the port's values in the stage's shape, unless the shapes clash.
  std::optional<Tensor> actual;
};

// The sink of a run that keeps each stage that the port dumped.
class Replay : public StageSink {
 public:
  // The pairs' references are stages of the model. If it `anchors`, the run goes on from the port's values.
  Replay(const ExactModel& model, const Trace& port, std::span<const Pair> pairs, bool anchors);

  bool wants(size_t stage) const override { return pair_of_[stage].has_value(); }
  std::optional<Tensor> take(size_t stage, const Tensor& value) override;
  void note(const std::string& text) override { notes.push_back(text); }

  // The dumped stages, in the order of execution.
  std::vector<ReplayedStage> stages;
  std::vector<std::string> notes;
  std::vector<std::string> guesses;

 private:
  const ExactModel& model_;
  const Trace& port_;
  std::vector<std::optional<Pair>> pair_of_;
  bool anchors_;
};

}  // namespace ulpscope
