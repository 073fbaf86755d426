#pragma once

#include <cstdint>

#include "layout/index_map.h"

namespace ulpscope {

// What a visit to the slot of every element finds.
struct SlotCounts {
  // The number of elements whose slot an earlier element has taken.
  int64_t collisions = 0;
  // The row-major indices of the first two that share a slot.
  int64_t first_occupant = -1;
  int64_t first_intruder = -1;
  // The number of slots that hold no element.
  int64_t gaps = 0;
  int64_t first_gap = -1;

  bool is_bijection() const { return collisions == 0 && gaps == 0; }
};

// Throws if there are more than 2^32 elements or slots.
SlotCounts count_slots(const IndexMap& map);

}  // namespace ulpscope
