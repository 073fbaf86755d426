#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/parallel.h"
#include "noise/ensemble.h"
#include "noise/grid.h"
#include "noise/value_traits.h"
#include "verdict/policy.h"

namespace ulpscope {

// How far from the exact value a correct port is expected to be, for each element of a stage.
//
// sigma^2 is the largest of: the copies' mean squared deviation; that of one rounding, step^2 / 12; and a sixteenth of
// the smaller of the deviation's means over the element's row and over its column. Sixteen copies can all miss a rare
// event, and the last term keeps that from becoming a huge score.
class Spread {
 public:
  // `value` must not be empty, and `grid` is that of the dump. Masked scores are left out of all means.
  Spread(Ensemble value, const Grid& grid, bool may_be_masked);

  const Ensemble& ensemble() const { return value_; }
  const Grid& grid() const { return grid_; }
  const Array& exact_array() const { return exact_; }
  std::span<const double> exact() const { return exact_.values<double>(); }
  // Sigma is infinite where the exact value or some copy is not finite.
  const Array& sigma() const { return sigma_; }
  // The length of the last axis that is longer than 1.
  int64_t columns() const { return columns_; }

  // The copies of a very large stage, such as logits, are kept only for every stride()-th column. For other stages the
  // stride is 1.
  int64_t stride() const { return stride_; }
  // Returns the kept columns of each copy. There are none if every port has the exact value, or a rounding of it.
  std::span<const Array> kept_copies() const { return stride_ > 1 ? thinned_ : value_.copies; }
  int64_t kept_columns() const { return (columns_ + stride_ - 1) / stride_; }
  // The copies at any one element. For a column that is not kept, its part of the stage is computed again.
  std::array<double, kCopies> copies_at(int64_t index) const;

  // Whether any exact score is masked, and whether this one is.
  bool has_masks() const { return !masked_.empty(); }
  bool is_masked(int64_t index) const { return has_masks() && masked_[index] != 0; }
  // Whether the stage has masked scores, and the value is negative enough to stand for one.
  bool spells_mask(double value) const { return has_masks() && value < policy::kMaskLevel; }
  // Whether the value stands for the exact one, as one mask does for another.
  bool is_same_mask(int64_t index, double value) const { return is_masked(index) && value < policy::kMaskLevel; }
  // Whether an element counts towards means and medians.
  bool counts(int64_t index) const;
  // Whether the exact value is finite, but not every copy's.
  bool is_unbounded(int64_t index) const;

  // Widens the sigmas before a cause is sought for a port that differs. What such a port computes has rounding errors
  // too, of `relative` times its distance from the exact value. Where the model gives an exact zero, those errors would
  // otherwise outweigh all other elements.
  void allow_for(std::span<const double> port, double relative);

  // Raises each sigma to at least the given one.
  void widen(std::span<const double> least);

  // How many independent elements the squared scores at these indices are worth. Errors that share a cause, such as a
  // rounded scale, make this far smaller than their number.
  double effective_count(std::span<const int64_t> indices) const;

 private:
  // Computes the deferred copies part by part, keeps every stride_-th column of them, and returns the variance of all
  // elements.
  Array thin_out_copies();
  void find_floors(std::span<const double> variance);

  Ensemble value_;
  Array exact_;
  Grid grid_;
  // This is empty if no score is masked.
  std::vector<char> masked_;
  int64_t rows_ = 1;  // The last two long axes make a matrix.
  int64_t columns_ = 1;
  int64_t stride_ = 1;
  std::vector<Array> thinned_;
  std::vector<double> row_floors_;
  std::vector<double> column_floors_;
  Array sigma_;
};

// Calls add_row(row, values, part) for each row of a stage, with that row of `port`, and returns the parts, which start
// as copies of `blank`. The number of parts depends only on the shape, so adding them up in order gives a sum that does
// not depend on the threads.
template <typename Part, typename AddRow>
std::vector<Part> sum_rows_in_parts(const Spread& spread, const Array& port, const Part& blank, const AddRow& add_row) {
  const int64_t rows = std::ssize(spread.exact()) / spread.columns();
  const int64_t grain = std::max((rows + 15) / 16, 1 + (1 << 14) / spread.columns());
  std::vector<Part> parts((rows + grain - 1) / grain);
  parallel_for(rows, grain, [&](int64_t begin, int64_t end) {
    Part part = blank;
    std::vector<double> scratch(spread.columns());
    for (int64_t row = begin; row < end; ++row) add_row(row, port.read(row * spread.columns(), scratch), part);
    parts[begin / grain] = std::move(part);
  });
  return parts;
}

}  // namespace ulpscope
