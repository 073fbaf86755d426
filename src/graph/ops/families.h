#pragma once

// Each file of this folder ends with the rows of its operators. graph/operator.cpp joins them.

#include <span>

#include "graph/operator.h"

namespace ulpscope::ops {

std::span<const Operator> attention_operators();
std::span<const Operator> binary_operators();
std::span<const Operator> cast_operators();
std::span<const Operator> convolution_operators();
std::span<const Operator> einsum_operators();
std::span<const Operator> fourier_operators();
std::span<const Operator> generator_operators();
std::span<const Operator> grid_sample_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> integer_product_operators();
std::span<const Operator> linear_attention_operators();
std::span<const Operator> loss_operators();
std::span<const Operator> matrix_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> resize_operators();
std::span<const Operator> shape_operators();
std::span<const Operator> slicing_operators();
std::span<const Operator> unary_operators();

}  // namespace ulpscope::ops
