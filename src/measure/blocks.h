#pragma once

#include <cstdint>
#include <span>

#include "base/function_ref.h"
#include "measure/kernels.h"
#include "tensor/tensor.h"

namespace ulpscope {

// The reference's and the port's values of one block, in buffers that the visitor may overwrite.
struct PairedBlock {
  int64_t first;  // The row-major index of its first element.
  std::span<double> reference;
  std::span<double> port;
  kernels::Upcoming upcoming;
};

// Cuts a tensor into blocks that stay in the L1 cache. A block is a number of whole rows, or one of several nearly
// equal parts of a row. Rows run along the last axis that is longer than 1.
class Blocks {
 public:
  static constexpr int64_t kMaxLength = 1024;

  explicit Blocks(const Shape& shape);

  int64_t count() const { return count_; }
  int64_t row_length() const { return row_length_; }
  int64_t blocks_per_row() const { return blocks_per_row_; }
  // Returns the index of a block's first element. For the block number `count()`, it returns the tensor's size.
  int64_t start(int64_t block) const;

  // Decodes the blocks [begin, end) of both tensors, in order.
  void visit(const Tensor& reference, const Tensor& port, int64_t begin, int64_t end,
             FunctionRef<void(const PairedBlock&)> visitor) const;

 private:
  int64_t size_;
  int64_t row_length_ = 1;
  int64_t blocks_per_row_;
  int64_t rows_per_block_;
  int64_t count_;
};

}  // namespace ulpscope
