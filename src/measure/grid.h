#pragma once

// Infers from a tensor's values which format they were rounded to, and gives the error that such rounding explains.

#include <optional>

#include "measure/error_scale.h"
#include "tensor/tensor.h"

namespace ulpscope {

// The format that `tensor` was last rounded to: the stored one, unless its values were evidently widened from another.
// Whole numbers on both sides count as i64. `fraction_bits` is the count that Statistics has for `tensor`. Without it,
// the count is taken from a sample.
Format infer_precision(const Tensor& tensor, const Tensor& partner, std::optional<int> fraction_bits = {});

// Returns the format with the wider steps. Integers are exact, so any floating-point format counts as coarser.
Format coarser(Format a, Format b);

// Half of the relative error that is plainly rounding for a result in this floating-point format.
double plain_rounding(Format precision);

// The error to be expected at each element when nothing is known but the precision of the result.
ErrorScale rounding_error_scale(const Tensor& reference, Format precision);

// How far the port lies from the reference in steps of a format's grid. Each value is first rounded to the grid, which
// goes on past the largest finite number. Elements that are not finite count as 0 steps apart.
using kernels::StepCounts;
StepCounts count_steps(const Tensor& reference, const Tensor& port, Format format);

}  // namespace ulpscope
