#pragma once

// torch.isclose, down to the last rounding of its own arithmetic, so that `assert_close` passes what PyTorch's does.

#include <cstdint>

#include "tensor/tensor.h"

namespace ulpscope {

struct Closeness {
  double rtol = 0;
  double atol = 0;
  bool equal_nan = false;
};

// The elements that are not close.
struct Mismatches {
  // NaN counts as the largest, and the first of equals wins.
  struct Largest {
    double value = -1;
    int64_t index = -1;

    void offer(const Largest& later);
  };

  int64_t count = 0;
  Largest absolute;
  Largest relative;
};

// For tensors of one size, in constant memory. Two formats meet in the one that PyTorch would promote them to.
Mismatches find_mismatches(const Tensor& actual, const Tensor& expected, const Closeness& closeness);

// The plain twin, which gives every element the full test.
Mismatches find_mismatches_plain(const Tensor& actual, const Tensor& expected, const Closeness& closeness);

}  // namespace ulpscope
