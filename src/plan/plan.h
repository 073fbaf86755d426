#pragma once

// Which operations of a model must stay in f32.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/progress.h"
#include "graph/graph_model.h"
#include "numeric/precision.h"

namespace ulpscope {

struct WideOperation {
  // That of its result, and its own, which converters go by.
  std::string stage;
  std::string node;
  std::string operation;
  // The largest value that it reads or writes, if that is beyond the precision's range. Otherwise it is for accuracy.
  std::optional<double> largest;
};

struct Plan {
  Precision precision;
  // In the order of execution.
  std::vector<WideOperation> wide;
  int64_t operation_count = 0;
  // This is a share of the multiplications and the other results that one run computes.
  double wide_share = 0;
  // Each is the largest relative RMS error of an output, against f64.
  double max_error = 0;
  double error_before = 0;
  double error = 0;
};

// Adds overrides to `precision`, none of which can be left out. Throws if even f32 misses `max_error`.
Plan make_plan(const GraphModel& model, std::span<const Tensor> inputs, const Precision& precision,
               std::optional<double> max_error, const Progress& progress);

}  // namespace ulpscope
