#pragma once

#include <cstdint>
#include <span>
#include <vector>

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
  // The value is not empty, and `grid` is that of the dump. With `has_masks`, masked scores are left out of all means.
  Spread(Ensemble value, const Grid& grid, bool has_masks);

  const Ensemble& ensemble() const { return value_; }
  const Array& exact_array() const { return exact_; }
  std::span<const double> exact() const { return exact_.values<double>(); }
  // Infinite where the exact value or some copy is not finite.
  const Array& sigma() const { return sigma_; }
  // The length of the last axis that is longer than 1.
  int64_t columns() const { return columns_; }

  bool is_masked(double value) const { return has_masks_ && value < policy::kMaskLevel; }
  // Whether an element counts towards means and medians.
  bool counts(int64_t index) const;
  // The elements whose exact value is finite, but not every copy's.
  int64_t unbounded_count() const { return unbounded_count_; }

  // For explaining a port that differs: what it computes instead has rounding errors too, `relative` to how far it is
  // from the exact value. Where the model gives an exact zero, they would otherwise outweigh all other elements.
  void allow_for(std::span<const double> port, double relative);

  // Raises each sigma to at least the given one.
  void widen(std::span<const double> least);

  // How many independent elements the squared scores at these indices are worth. Errors that share a cause, such as a
  // rounded scale, make this far smaller than their number.
  double effective_count(std::span<const int64_t> indices) const;

 private:
  void find_floors(std::span<const double> variance);

  Ensemble value_;
  Array exact_;
  Grid grid_;
  bool has_masks_;
  int64_t rows_ = 1;  // Of one matrix: the last two long axes.
  int64_t columns_ = 1;
  std::vector<double> row_floors_;
  std::vector<double> column_floors_;
  Array sigma_;
  int64_t unbounded_count_ = 0;
};

}  // namespace ulpscope
