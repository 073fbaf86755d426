#pragma once

// The arithmetic of a kernel that works in f16 registers, on whole matrices at once. Each operator rounds its exact
// result once to f16, to nearest even, so a formula written with them has the roundings that it shows and no others.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "numeric/gemm.h"
#include "numeric/mma/units.h"
#include "numeric/reduction_order.h"

namespace ulpscope::swin {

// Sums and products take this many rows at a time, as an MMA does, and need a multiple of it.
inline constexpr int64_t kRowGroup = 16;

// A row-major matrix of f16 or e4m3 values, held as f64. Copies share their values.
class Tile {
 public:
  Tile() = default;
  // The values are not initialised.
  Tile(int64_t rows, int64_t columns);
  // Makes a 1 x 1 tile, which the operators broadcast as a constant.
  Tile(double value);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  std::span<double> values() const { return {values_.get(), static_cast<size_t>(rows_ * columns_)}; }
  std::span<double> row(int64_t index) const { return values().subspan(index * columns_, columns_); }

  Matrix matrix() const { return {values_.get(), rows_, columns_}; }
  // Returns the submatrix from this element on, as the accumulator of a product.
  Product sums_at(int64_t row, int64_t column) const {
    return {values_.get() + row * columns_ + column, columns_, true};
  }

  // A copy, in which a single row or column is repeated to fill the shape.
  Tile expanded(int64_t rows, int64_t columns) const;

 private:
  std::shared_ptr<double> values_;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
};

// Computes a b + c with one rounding. An operand with a single row or column is broadcast, as in NumPy.
Tile fma(const Tile& a, const Tile& b, const Tile& c);
Tile operator+(const Tile& a, const Tile& b);
Tile operator-(const Tile& a, const Tile& b);
Tile operator*(const Tile& a, const Tile& b);
Tile operator-(const Tile& x);

Tile reciprocal(const Tile& x);
Tile reciprocal_root(const Tile& x);

Tile abs(const Tile& x);
// Clamps to [-limit, limit]. NaN stays NaN.
Tile clamp(const Tile& x, double limit);
// Quantises to the nearest e4m3 value, saturating.
Tile q(const Tile& x);

// An elementwise function of f16 values, computed once for each of them and then looked up.
class Tabulated {
 public:
  explicit Tabulated(FunctionRef<Tile(const Tile&)> function);
  Tile operator()(const Tile& x) const;

 private:
  std::vector<float> table_;
};

// Returns a column with the sum of each row, rounded to f16 after each addition. `order` must be a tree over a whole
// row.
Tile row_sums(const Tile& x, const ReductionOrder& order);

// d += a b on a matrix unit with f16 results, for a multiple of 16 columns and whole blocks along K.
// The idealised unit sums each block in f64, which is exact for e4m3 operands.
void multiply_add(const Mma& mma, const Matrix& a, const Matrix& b, const Product& d);

}  // namespace ulpscope::swin
