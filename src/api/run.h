#pragma once

#include <string>
#include <vector>

#include "api/model.h"
#include "base/function_ref.h"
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
  // "operands", "sums" or "values".
  std::string_view part;
  RangeLoss loss;
};

struct RunResult {
  Trace trace;
  // In the order of execution.
  std::vector<RangeEvent> range_events;
};

RunResult run_model(const RunRequest& request);

// Runs a model, and keeps the stages that `wants` picks, in the order of execution.
Trace record_stages(const Model& model, std::span<const Tensor> inputs, const Precision& precision,
                    FunctionRef<bool(size_t)> wants);

}  // namespace ulpscope
