#pragma once

// Sums over an array that a permutation of its index digits only permutes. They are exact for integers of up to 24
// bits.

#include <cstdint>
#include <span>
#include <vector>

#include "layout/factoring.h"

namespace ulpscope {

// The sum of the elements at each value of the digit index / unit % sums.size().
struct Marginal {
  int64_t unit;
  std::vector<double> sums;
};

// Returns the marginals of every digit whose size is an odd prime.
std::vector<Marginal> odd_marginals(std::span<const float> values);

// Sums over `odd_factors`, which leaves a power of two of elements, and gives their Walsh-Hadamard transform: entry m
// is the sum of the elements whose index has an even number of the bits of m, less the sum of the others.
std::vector<double> parity_sums(std::span<const float> values, std::vector<StrideFactor> odd_factors);

}  // namespace ulpscope
