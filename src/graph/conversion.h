#pragma once

#include "graph/array.h"
#include "numeric/arithmetic.h"
#include "numeric/gemm.h"
#include "numeric/range_loss.h"

namespace ulpscope {

// A floating-point array as rows along its last axis.
Matrix last_axis_rows(const Array& array);

// A floating-point array as the quantiser leaves it, with rows and blocks along `axis` and the scales multiplied back
// in.
Array quantised(const Array& array, int axis, const Quantiser& quantiser, RangeLoss* loss = nullptr);

// A floating-point array as `format` holds it, with the arithmetic's flushing, saturation and scales. The scales are
// multiplied back in. What the format's range cost is added to `loss`, unless that is null.
Array converted(const Array& array, Format format, RoundingMode mode, const Arithmetic& arithmetic, RangeLoss* loss);

}  // namespace ulpscope
