#pragma once

#include <cstdint>

#include "tensor/tensor.h"
#include "verdict/statistics.h"

namespace ulpscope {

class ErrorScale;

// The errors in units of an error scale, z = |port - reference| / length, over the elements that are finite on both
// sides.
struct ScoreSummary {
  double rms = 0;
  double max = 0;
  int64_t above_one = 0;
};

struct Measurement {
  Statistics statistics;
  ScoreSummary scores;
};

// Compares two tensors of the same size in one pass, in constant memory. No bit of the result depends on the number of
// threads or on the SIMD target.
Statistics measure(const Tensor& reference, const Tensor& port);
Measurement measure(const Tensor& reference, const Tensor& port, const ErrorScale& error_scale);

}  // namespace ulpscope
