#pragma once

#include "measure/error_scale.h"
#include "tensor/tensor.h"
#include "verdict/report.h"

namespace ulpscope {

// Every element counts, so a single wrong one shows. Rows run along the last axis; a vector is wrapped into rows.
ErrorPicture draw_errors(const Tensor& reference, const Tensor& port, const ErrorScale& expected);

}  // namespace ulpscope
