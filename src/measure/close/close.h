#pragma once

// This reproduces torch.isclose, including the roundings of its own arithmetic, so that `assert_close` passes exactly
// what PyTorch's passes.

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
  // The largest error and its index. NaN counts as the largest, and among equal errors the first is kept.
  struct Largest {
    double value = -1;
    int64_t index = -1;

    void offer(const Largest& later);
  };

  int64_t count = 0;
  Largest absolute;
  Largest relative;
};

// Compares two tensors of the same size, in constant memory. If their formats differ, the test is made in the format
// that PyTorch would promote them to.
Mismatches find_mismatches(const Tensor& actual, const Tensor& expected, const Closeness& closeness);

// The plain twin of find_mismatches(). It gives every element the full test, with no SIMD screen.
Mismatches find_mismatches_plain(const Tensor& actual, const Tensor& expected, const Closeness& closeness);

}  // namespace ulpscope
