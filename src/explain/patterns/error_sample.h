#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "measure/error_scale.h"
#include "measure/statistics.h"
#include "tensor/tensor.h"

namespace ulpscope::patterns {

// One sampled element.
struct ErrorProbe {
  int64_t index;
  double reference;
  double port;
  double sigma;  // The error to be expected.

  bool is_finite() const { return std::isfinite(reference) && std::isfinite(port) && sigma > 0; }
  // Zeros and masks come out right under almost any fault, so they are no evidence that a part of a tensor is right.
  bool is_informative() const;
};

// A sample of the elements of two tensors, from which the search for patterns works. Its size is bounded, so trying a
// hypothesis costs the same for any tensor.
struct ErrorSample {
  ErrorSample(const Tensor& reference_tensor, const Tensor& port_tensor, const Statistics& measured,
              const ErrorScale& error_scale);

  const Tensor& reference;
  const Tensor& port;
  const Statistics& statistics;
  const ErrorScale& expected;
  // The probes are the same columns of several rows, in order, or else every element of a small tensor.
  std::vector<ErrorProbe> probes;
};

// Returns the sentence that ends a finding, from the RMS z before and after the pattern is undone.
std::string what_is_left(double before, double after);

}  // namespace ulpscope::patterns
