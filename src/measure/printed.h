#pragma once

// Numbers that went through text. Printing them with a few digits is one more rounding, with a hard bound.

#include "tensor/tensor.h"
#include "verdict/policy.h"

namespace ulpscope {

// How numbers were printed, as in NamedTensor::printed_digits and printed_step. If `digits` is 0, both functions below
// return their tensor unchanged.
struct Printing {
  int digits = 0;
  double step = 0;
};

// Returns the values rounded back to the grid that they were evidently printed from: bf16, f16, or that of the
// `partner` they are compared with. So an f32 that was printed with nine digits equals itself again.
Tensor before_printing(const Tensor& printed, const Printing& printing, Format partner);

// Moves each printed value toward its partner by up to half a unit of its last digit, so that the remaining error is
// not due to printing. With fewer digits than `fewest_digits`, no value is moved.
Tensor without_printing_error(const Tensor& printed, const Printing& printing, const Tensor& partner,
                              int fewest_digits = policy::kFewestPrintedDigits);

}  // namespace ulpscope
