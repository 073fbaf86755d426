#include "layout/bijection.h"

#include <algorithm>

#include "base/error.h"

namespace ulpscope {

SlotCounts count_slots(const IndexMap& map) {
  constexpr int64_t kMostSlots = int64_t{1} << 32;
  require(std::max(map.size(), map.slot_count()) <= kMostSlots,
          "{} elements in {} slots are past the limit of {}. Are the strides right?", map.size(), map.slot_count(),
          kMostSlots);
  SlotCounts counts;
  std::vector<bool> taken(map.slot_count());
  map.for_each_slot([&](int64_t index, int64_t slot) {
    if (taken[slot] && counts.collisions++ == 0) counts.first_intruder = index;
    taken[slot] = true;
    return true;
  });
  if (counts.collisions > 0) {
    const int64_t shared = map.slot_of(counts.first_intruder);
    map.for_each_slot([&](int64_t index, int64_t slot) {
      counts.first_occupant = index;
      return slot != shared;
    });
  }
  counts.gaps = map.slot_count() - (map.size() - counts.collisions);
  if (counts.gaps > 0) counts.first_gap = std::find(taken.begin(), taken.end(), false) - taken.begin();
  return counts;
}

}  // namespace ulpscope
