#pragma once

#include <span>

#include "base/function_ref.h"
#include "noise/choice.h"

namespace ulpscope {

// The port's values of a stage, and their expected errors. `sigma` is empty for whole numbers.
struct DescentTarget {
  std::span<const double> port;
  const Array& sigma;
};

// Maps the outcomes of one node to the stage's exact values, as f64. It returns an empty array if the outcomes give no
// result.
using StageOfOutcomes = FunctionRef<Array(const Array&)>;

// The admissible outcomes that bring a stage nearest to the port, by coordinate descent from `start`, in at most
// `passes` evaluations of the stage.
//
// Choices are put into groups that reach separate elements of the stage, as the rows of a mixture of experts do. One
// pass then tries a move in every group, and each group keeps its own if its elements came nearer.
Array nearest_outcomes(const Alternatives& alternatives, const Array& start, StageOfOutcomes stage_of,
                       const DescentTarget& target, int passes);

}  // namespace ulpscope
