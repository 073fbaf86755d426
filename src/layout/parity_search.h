#pragma once

// The part of a layout that is a power of two. Each bit of a slot is the parity of some bits of the index, perhaps
// inverted; the parity sum of that slot bit is then the parity sum of those index bits, perhaps negated.

#include <cstdint>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "layout/factoring.h"

namespace ulpscope {

struct SlotBit {
  uint64_t index_bits;
  bool inverted;
};

// Offers `accept` each invertible choice of slot bits under which the sums agree to within `tolerance`, those with few
// swizzles first, until it returns true. Takes its steps off `budget`, and gives up when that is spent.
void search_slot_bits(std::span<const double> plain_sums, std::span<const double> stored_sums, double tolerance,
                      int64_t& budget, FunctionRef<bool(std::span<const SlotBit>)> accept);

// Writes the choice as swizzles and an order. The result has the factor {.size = 2} of index bit i at place i, with the
// stride `slot_units[j]` of the slot bit that it becomes.
Factoring as_swizzles(std::span<const SlotBit> slot_bits, std::span<const int64_t> slot_units);

}  // namespace ulpscope
