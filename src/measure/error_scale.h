#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "measure/blocks.h"
#include "tensor/tensor.h"

namespace ulpscope {

// A length for each element, against which its error is measured.
class ErrorScale {
 public:
  // Each length is absolute + relative * |reference|.
  static ErrorScale linear(double absolute, double relative);

  // Like `linear`, but an element counts as no smaller than what is typical of its row or of its column. The error of a
  // sum follows the size of its terms, not that of its result; and one scale for the whole tensor would let a few large
  // rows, channels or masks hide every other error.
  static ErrorScale local(const Tensor& reference, double absolute, double relative);

  // Takes the lengths from a tensor that has one for each element of the reference.
  static ErrorScale given(Tensor lengths);

  ErrorScale scaled(double factor) const;

  // Writes the lengths for one block of the reference, or for whole rows of one block. `first` is the index of the
  // first element.
  void fill(int64_t first, std::span<const double> reference, std::span<double> lengths) const;

  // Writes z for each element of a block.
  kernels::ScoreSums score(const PairedBlock& block, std::span<double> scores) const;

  // Visits the Blocks [begin, end) with their scores. A non-finite mismatch scores highest, and NaN on both sides 0.
  void score_blocks(const Tensor& reference, const Tensor& port, int64_t begin, int64_t end,
                    FunctionRef<void(const PairedBlock&, std::span<const double>)> visitor) const;

 private:
  // Calls body(offset, count, lengths) for each run of elements that shares its floor. `scratch` is as long as
  // `reference`.
  template <typename Body>
  void for_each_run(int64_t first, std::span<const double> reference, std::span<double> scratch,
                    const Body& body) const;

  double absolute_ = 0;
  double relative_ = 0;
  int64_t row_length_ = 0;  // This is 0 unless local() made the scale.
  std::vector<double> column_scales_;
  std::optional<Tensor> lengths_;  // These are multiplied by `relative_`.
};

}  // namespace ulpscope
