#pragma once

#include "measure/error_scale.h"
#include "tensor/tensor.h"
#include "verdict/report.h"

namespace ulpscope {

// Makes the heat map and the histogram of a stage's errors. No element is skipped, so a single wrong one shows. Rows
// run along the last axis, and a vector is wrapped into rows.
ErrorPicture draw_errors(const Tensor& reference, const Tensor& port, const ErrorScale& expected);

}  // namespace ulpscope
