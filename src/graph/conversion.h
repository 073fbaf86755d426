#pragma once

#include "graph/array.h"
#include "numeric/arithmetic.h"
#include "numeric/gemm.h"
#include "numeric/range_loss.h"

namespace ulpscope {

// Views a floating-point array as rows along its last axis.
Matrix last_axis_rows(const Array& array);

// Quantises a floating-point array, with rows and blocks along `axis`, and multiplies the scales back in.
Array quantised(const Array& array, int axis, const Quantiser& quantiser, RangeLoss* loss = nullptr);

// Rounds a floating-point array to `format`, with the arithmetic's flushing, saturation and scales. The scales are
// multiplied back in. The overflow and underflow are added to `loss`, unless that is null.
Array converted(const Array& array, Format format, RoundingMode mode, const Arithmetic& arithmetic, RangeLoss* loss);

}  // namespace ulpscope
