#pragma once

// A reduction order as a program for a stack of running sums, which scalar and SIMD code both run.

#include <cstdint>

#include "base/function_ref.h"
#include "numeric/reduction_order.h"

namespace ulpscope {

struct ReductionStep {
  enum class Action : uint8_t {
    push,        // Start a new sum with the term `first`.
    push_start,  // Start one with the initial value.
    fold,        // Add `count` terms, `stride` apart from `first`, to the latest sum, one by one.
    add,         // Replace the two latest sums by their sum.
  };

  Action action;
  int64_t first = 0;
  int64_t count = 1;
  int64_t stride = 1;
};

// Visits the steps that add up `count` terms and an initial value. They leave only that sum on the stack.
void for_each_step(const ReductionOrder& order, int64_t count, FunctionRef<void(const ReductionStep&)> visit);

}  // namespace ulpscope
