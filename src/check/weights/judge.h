#pragma once

#include "tensor/tensor.h"
#include "verdict/report.h"

namespace ulpscope {

// What a weight's file says about a method that need not take the nearest level. ggml searches for scales, and may give
// up on a block that matters little. GPTQ and AWQ round to a plain grid, of values that they have moved a little.
enum class Calibration { none, of_scales, of_codes };

// Judges whether rounding to a format, or quantisation, turns the model's weight into the port's. The two have one
// shape. Sets the stage's statistics, evidence and notes. docs/weights.md has the tests.
void judge_weight(const Tensor& model, const Tensor& port, Stage& stage, Calibration calibration = Calibration::none);

}  // namespace ulpscope
