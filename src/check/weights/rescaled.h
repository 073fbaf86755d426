#pragma once

// AWQ and SmoothQuant multiply each input channel of a matrix by a factor, and divide the norm or the matrix before it
// by the same. Whether all those factors cancel cannot be seen in the weights, so such a weight is undecided.

#include <span>
#include <vector>

#include "tensor/tensor.h"
#include "verdict/report.h"

namespace ulpscope {

// If a matrix that differs would pass without a factor for each column and each row, turns its fault into a doubt, and
// returns the factors of each kind.
std::vector<std::vector<double>> excuse_rescaled_matrix(const Tensor& model, const Tensor& port, Stage& stage);

// Turns the fault of a vector into a doubt if it was divided by one of the lists of `factors` that
// excuse_rescaled_matrix returned.
void excuse_rescaled_vector(const Tensor& model, const Tensor& port, std::span<const std::vector<double>> factors,
                            Stage& stage);

}  // namespace ulpscope
