#include <algorithm>
#include <cmath>

#include "numeric/gemm.h"

namespace ulpscope {

Matrix Matrix::block(int64_t first_row, int64_t height, int64_t first_column, int64_t width) const {
  Matrix part = *this;
  std::visit([&](auto*& values) { values += first_row * row_stride + first_column * column_stride; }, part.data);
  part.rows = std::min(height, rows - first_row);
  part.columns = std::min(width, columns - first_column);
  return part;
}

std::vector<double> Matrix::row(int64_t index) const {
  std::vector<double> values(columns);
  for (int64_t k = 0; k < columns; ++k) values[k] = at(index, k);
  return values;
}

void gemm_plain(const Matrix& a, const Matrix& b, const Product& c) {
  std::visit(
      [&]<typename T>(T* results) {
        for (int64_t i = 0; i < a.rows; ++i) {
          for (int64_t j = 0; j < b.columns; ++j) {
            T& sum = results[i * c.row_stride + j];
            if (!c.accumulate) sum = 0;
            for (int64_t k = 0; k < a.columns; ++k) {
              sum = std::fma(static_cast<T>(a.at(i, k)), static_cast<T>(b.at(k, j)), sum);
            }
          }
        }
      },
      c.data);
}

}  // namespace ulpscope
