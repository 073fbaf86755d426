#pragma once

// The loops over lanes that the interpreter itself needs. They are compiled for each SIMD target, and chosen at run
// time.

#include <cstdint>

#include "ptx/program/lanes.h"

namespace ulpscope::ptx {

// What makes an offset of an address, and which offsets are allowed.
struct Bounds {
  uint64_t shift;
  uint32_t last;
  uint32_t size;
  // It is the address that must be aligned, which is the offset plus `base`.
  uint32_t alignment;
  uint32_t base;
};

struct Located {
  LaneMask inside;
  // If all are inside: whether each offset is `size` more than the one before, and whether all are equal.
  bool is_dense;
  bool is_uniform;
};

// The least and the greatest of some offsets.
struct Reach {
  uint32_t low;
  uint32_t high;
};

// The plain ones are for registers of 32 bits, and the wide ones for 64.
struct LaneTools {
  LaneMask (*equal_lanes)(const uint32_t* values, uint32_t value);
  void (*blend)(void* kept, const void* values, LaneMask lanes);
  void (*blend_wide)(void* kept, const void* values, LaneMask lanes);
  Located (*locate)(const void* addresses, const Bounds& bounds, uint32_t* offsets);
  Located (*locate_wide)(const void* addresses, const Bounds& bounds, uint32_t* offsets);
  // Also writes the offsets with `base` added.
  Reach (*reach)(const uint32_t* offsets, LaneMask lanes, uint32_t base, uint32_t* moved);
  // A word for each of the 32 lanes, at offsets below 2^31; and whether all such words are zero.
  void (*gather)(const void* memory, const uint32_t* offsets, uint32_t* values);
  bool (*are_zeros)(const void* memory, const uint32_t* offsets);
  // Copies a register to memory. Returns the lanes that changed what was there.
  LaneMask (*replace)(void* memory, const uint32_t* values);
};

const LaneTools& lane_tools();

}  // namespace ulpscope::ptx
