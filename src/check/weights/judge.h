#pragma once

#include "tensor/tensor.h"
#include "verdict/report.h"

namespace ulpscope {

// Whether rounding to a format, or quantisation, turns the model's weight into the port's. The two have one shape. Sets
// the stage's statistics, evidence and notes. docs/weights.md has the tests. A weight is calibrated if its file says
// that it is from a method that need not take the nearest level.
void judge_weight(const Tensor& model, const Tensor& port, Stage& stage, bool is_calibrated = false);

}  // namespace ulpscope
