#pragma once

// Numbers that went through text. Printing them with a few digits is one more rounding, with a hard bound.

#include "tensor/tensor.h"
#include "verdict/policy.h"

namespace ulpscope {

// As in NamedTensor. With no digits, both functions below return their tensor as it is.
struct Printing {
  int digits = 0;
  double step = 0;
};

// The values on the grid that they were evidently printed from: bf16, f16, or that of the `partner` they are compared
// with. So an f32 that was printed with nine digits equals itself again.
Tensor before_printing(const Tensor& printed, const Printing& printing, Format partner);

// Each printed value moved toward its partner by up to half of its last digit. What remains is not due to printing.
// Fewer digits than `fewest_digits` excuse nothing.
Tensor without_printing_error(const Tensor& printed, const Printing& printing, const Tensor& partner,
                              int fewest_digits = policy::kFewestPrintedDigits);

}  // namespace ulpscope
