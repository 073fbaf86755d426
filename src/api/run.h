#pragma once

#include <string>
#include <vector>

#include "api/model.h"
#include "numeric/precision.h"
#include "tensor/model.h"
#include "tensor/trace.h"

namespace ulpscope {

struct RunRequest {
  ModelRequest model;
  Precision precision;
  // Globs for stages or module paths, or "all". Empty for the model's outputs.
  std::vector<std::string> stages;
};

// A stage that overflowed or underflowed.
struct RangeEvent {
  StageInfo stage;
  // What left the range: "operands", "sums" or "values".
  std::string_view part;
  RangeLoss loss;
};

struct RunResult {
  Trace trace;
  // The events are in the order of execution.
  std::vector<RangeEvent> range_events;
};

RunResult run_model(const RunRequest& request);

}  // namespace ulpscope
