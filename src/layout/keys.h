#pragma once

// Values as well-mixed integers. A sum of keys stands for a collection of values, in whatever order.

#include <cstdint>
#include <vector>

#include "tensor/tensor.h"

namespace ulpscope {

// The finaliser of SplitMix64: a bijection, so distinct inputs keep distinct keys.
constexpr uint64_t mixed_key(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

// Returns a key for each element. Equal values have equal keys whatever their formats, and so do all NaNs. The value
// -0, which rounding leaves in many ternary matrices, counts as 0.
std::vector<uint64_t> value_keys(const Tensor& tensor);

}  // namespace ulpscope
