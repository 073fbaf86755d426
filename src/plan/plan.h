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
  // `stage` is the name of the operation's result. `node` is the operation's own name, which converters select it by.
  std::string stage;
  std::string node;
  std::string operation;
  // The largest value that it reads or writes, if that is beyond the precision's range. If this is empty, the operation
  // is kept in f32 for accuracy.
  std::optional<double> largest;
};

struct Plan {
  Precision precision;
  // The operations that stay in f32, in the order of execution.
  std::vector<WideOperation> wide;
  int64_t operation_count = 0;
  // The fraction of one run's work that stays in f32. Work counts the multiplications of products, and the result
  // elements of other operations.
  double wide_fraction = 0;
  // These are the limit, the error without the plan, and the error with it. An error is the largest relative RMS error
  // of any output, against f64.
  double max_error = 0;
  double error_before = 0;
  double error = 0;
};

// Adds overrides to `precision`, none of which can be left out. Throws if even f32 misses `max_error`.
Plan make_plan(const GraphModel& model, std::span<const Tensor> inputs, const Precision& precision,
               std::optional<double> max_error, const Progress& progress);

}  // namespace ulpscope
