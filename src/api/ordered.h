#pragma once

// Sums and products of whole tensors in a kernel's order. Each result is in the accumulator's format.

#include <optional>

#include "numeric/reduction.h"
#include "tensor/tensor.h"

namespace ulpscope {

// Sums along the last axis.
Tensor sum_rows(const Reduction& reduction, const Tensor& terms);

// Returns a * b + c for each element of three tensors of one shape.
Tensor multiply_add(const Reduction& reduction, const Tensor& a, const Tensor& b, const Tensor& c);

// Returns A B + C, for [M, K], [K, N] and [M, N].
Tensor multiply_tensors(const Reduction& reduction, const Tensor& a, const Tensor& b, const std::optional<Tensor>& c);

}  // namespace ulpscope
