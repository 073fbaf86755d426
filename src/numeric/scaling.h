#pragma once

// Conversion to a format of 8 bits or fewer with scales. docs/precision.md gives the recipes.

#include <cstdint>
#include <vector>

#include "numeric/arithmetic.h"
#include "numeric/gemm.h"

namespace ulpscope {

// Element (i, k) stands for values[i][k] * scales[i][k / block] * tensor_scale. A value is a code less its zero point.
struct ScaledMatrix {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t block = 1;
  int64_t blocks = 0;
  std::vector<float> values;
  std::vector<float> scales;
  double tensor_scale = 1;

  Matrix value_matrix() const { return {values.data(), rows, columns}; }
  Matrix scale_matrix() const { return {scales.data(), rows, blocks}; }
  double scale(int64_t row, int64_t block_index) const { return scales[row * blocks + block_index] * tensor_scale; }
};

// The range of some values, widened to include zero. Both ends are NaN if any value is not finite.
struct ValueRange {
  double least = 0;
  double most = 0;
};

ValueRange value_range(const Matrix& matrix);

// Converts along the rows. `tensor` is the range of the tensor that the matrix is taken from. Values that share a scale
// with an infinity or a NaN get a NaN scale.
ScaledMatrix scale_matrix(const Matrix& matrix, const ValueRange& tensor, const Quantiser& quantiser);

}  // namespace ulpscope
