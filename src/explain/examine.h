#pragma once

#include <optional>

#include "measure/error_scale.h"
#include "tensor/tensor.h"
#include "verdict/report.h"

namespace ulpscope {

struct ExamineOptions {
  // The error to be expected at each element, such as ErrorScale::given(sigma). The default is the error of plain
  // rounding at the precision that the values show.
  std::optional<ErrorScale> expected;
  // Whether to fill Stage::picture, which costs a pass over the tensors.
  bool picture = false;
};

// Adds the patterns that the errors of a failing stage show. A pattern is named only if undoing it brings the error
// down. The tensors must be those of a Reconciled, and `stage.statistics` must be set unless their sizes differ.
void examine(const Tensor& reference, const Tensor& port, const ExamineOptions& options, Stage& stage);

// Looks for the faults that fit inside the limits of rounding: a small gain or offset, or a store that truncates.
std::optional<Finding> find_bias(const Tensor& reference, const Tensor& port, const Statistics& statistics,
                                 const ErrorScale& expected);

}  // namespace ulpscope
