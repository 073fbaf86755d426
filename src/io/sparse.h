#pragma once

// Sparse tensors, in PyTorch's layouts, as dense ones. Only what is stored takes memory. Each function throws if its
// parts do not fit `shape`.

#include "tensor/tensor.h"

namespace ulpscope {

// COO: `indices` is [sparse axes, count], and `values` is [count, dense axes...]. Values at one index are added.
Tensor from_coordinates(const Tensor& indices, const Tensor& values, const Shape& shape);

struct Compression {
  bool by_columns = false;
  bool in_blocks = false;
};

// CSR, CSC, BSR and BSC: `starts` is [batch..., lines + 1], `indices` is [batch..., count], and `values` is
// [batch..., count, block..., dense axes...].
Tensor from_compressed(const Tensor& starts, const Tensor& indices, const Tensor& values, const Shape& shape,
                       Compression compression);

}  // namespace ulpscope
