#pragma once

// The noise rules of operator_noise.cpp that need a file of their own.

#include <cmath>
#include <vector>

#include "base/parallel.h"
#include "noise/operator_noise.h"

namespace ulpscope {

OperatorNoise sum_noise(const NoiseSite& site);
OperatorNoise scatter_noise(const NoiseSite& site);
// The result is empty for an operator that is not one of WGSL's inexact functions.
OperatorNoise shader_noise(const NoiseSite& site);
OperatorNoise fourier_noise(const NoiseSite& site);
OperatorNoise norm_noise(const NoiseSite& site);
OperatorNoise batch_norm_noise(const NoiseSite& site);

// Returns term(index) for each index. A term that is not finite becomes 0, so that an infinite result gets no noise.
template <typename Term>
std::vector<float> tabulate(int64_t count, const Term& term) {
  std::vector<float> values(count);
  parallel_for(count, 1 << 14, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const auto value = static_cast<float>(term(i));
      values[i] = std::isfinite(value) ? value : 0;
    }
  });
  return values;
}

// The relative error of a sum of `count` terms of one sign.
inline double sum_roundoff(const Roundoffs& roundoffs, int64_t count) {
  return roundoffs.accumulator / 4 * std::sqrt(static_cast<double>(count));
}

}  // namespace ulpscope
