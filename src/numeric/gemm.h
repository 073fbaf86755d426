#pragma once

#include <cstdint>
#include <variant>
#include <vector>

namespace ulpscope {

// A borrowed matrix of f64 or f32 values. Strides are in elements.
struct Matrix {
  std::variant<const double*, const float*> data;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = columns;
  int64_t column_stride = 1;

  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  double at(int64_t row, int64_t column) const {
    return std::visit([&](auto* values) -> double { return values[row * row_stride + column * column_stride]; }, data);
  }
  // Returns a submatrix, cut short at this matrix's edges.
  Matrix block(int64_t first_row, int64_t height, int64_t first_column, int64_t width) const;
  std::vector<double> row(int64_t index) const;
};

// The destination of a matrix product. Its element type is the one that the product is computed in.
struct Product {
  std::variant<double*, float*> data;
  int64_t row_stride = 0;
  // Whether the sums start from the values that are there, such as a bias, instead of from zero.
  bool accumulate = false;

  double at(int64_t row, int64_t column) const {
    return std::visit([&](auto* values) -> double { return values[row * row_stride + column]; }, data);
  }
  void set(int64_t row, int64_t column, double value) const {
    std::visit([&](auto* values) { values[row * row_stride + column] = value; }, data);
  }
};

// Each result is one chain of fused multiply-adds, in the order of the inner index. Its bits therefore depend neither
// on the blocking, nor on the number of threads, nor on the SIMD target.
void gemm(const Matrix& a, const Matrix& b, const Product& c);

// The plain twin of gemm: three nested loops that give the same bits.
void gemm_plain(const Matrix& a, const Matrix& b, const Product& c);

}  // namespace ulpscope
