#pragma once

// The loops over lanes that the interpreter itself needs. They are compiled for each SIMD target, and chosen at run
// time.

#include <cstddef>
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
  // These move between four registers and a vector of four words for each lane, one vector after another.
  void (*split_quads)(const uint32_t* vectors, uint32_t* const* registers);
  void (*join_quads)(const uint32_t* const* registers, uint32_t* vectors);
  // Raises each of `count` values, a multiple of 32, to the other array's if that is greater.
  void (*raise)(uint32_t* values, const uint32_t* others, size_t count);
  // Copies a register to memory. Returns the lanes that changed what was there.
  LaneMask (*replace)(void* memory, const uint32_t* values);
};

const LaneTools& lane_tools();

}  // namespace ulpscope::ptx
