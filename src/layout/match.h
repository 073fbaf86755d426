#pragma once

// Finds the layout that turns one array into another from their contents alone. The values need not be distinct: a
// ternary matrix will do.
//
// Moving a digit does not change the sum of the elements at each of its values. So those sums pair the digits of the
// index with those of the slot: first the digits of odd size, then the bits, which may be swizzled. Each answer is then
// tested on every element.

#include <cstdint>
#include <optional>
#include <span>

#include "layout/factoring.h"

namespace ulpscope {

// The search takes about 50 bytes of memory for each element.
inline constexpr int64_t kMostMatched = int64_t{1} << 26;

struct Match {
  Factoring factoring;
  // Whether another layout fits as well. This is known only for a search without noise.
  bool ambiguous = false;
};

// The arrays have one size. With `noise` 0 they hold integers of up to 24 bits, which must be equal; otherwise it is
// the largest RMS difference that counts as a fit. The work is bounded, so data with very little variety may find
// nothing.
std::optional<Match> match_layout(std::span<const float> plain, std::span<const float> stored, double noise);

// Finds the match between two lists of keys, which keys.h describes.
std::optional<Match> match_keys(std::span<const uint64_t> plain, std::span<const uint64_t> stored);

// Returns the digits that give each index its slot in `slots`, if there are any. Here the layout may have gaps or
// swizzles, but not both.
std::optional<Factoring> factor_slots(std::span<const int64_t> slots);

}  // namespace ulpscope
