#pragma once

// The loops over lanes that the interpreter itself needs. They are compiled for each SIMD target, and chosen at run
// time.

#include <array>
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

// A load of words may read this many bytes past a variable, and ignore them.
inline constexpr size_t kWordOverread = 64;

// What is known of the 32 addresses in a register. Unrolled loops load from one register with many displacements.
struct WordPattern {
  alignas(64) std::array<uint32_t, kWarpSize> addresses = {};
  // If `is_near`, how many words each lane lies past the first lane of its vector, which is fewer than a vector has.
  alignas(64) std::array<uint32_t, kWarpSize> indices = {};
  bool is_near = false;
  // The least and the greatest address.
  Reach reach = {};

  // The variable that they point into. Its size is 0 if they are not a multiple of 4 apart, or if there is none.
  const std::byte* data = nullptr;
  // A byte for each of the variable's, which is 0 if that is written. It may be null.
  const void* states = nullptr;
  uint32_t size = 0;
  uint32_t base = 0;
  // What makes an offset in the race detector of an address.
  uint32_t shift = 0;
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
  // A word for each of the 32 lanes, at offsets within `size` bytes, which are below 2^31; and whether all such words
  // are zero.
  void (*gather)(const void* memory, uint32_t size, const uint32_t* offsets, uint32_t* values);
  bool (*are_zeros)(const void* memory, uint32_t size, const uint32_t* offsets);
  // Fills in the part of a pattern that the addresses decide. Returns whether they are a multiple of 4 apart.
  bool (*find_pattern)(const uint32_t* addresses, WordPattern& pattern);
  // Does the work of `locate`, `are_zeros`, `gather` and `reach` for a word in each of the 32 lanes. It returns false,
  // and writes nothing, if the addresses are not the pattern's, or if a word is out of bounds, misaligned or not
  // written.
  bool (*load_words)(const uint32_t* addresses, uint32_t displacement, const WordPattern& pattern, uint32_t* moved,
                     uint32_t* values);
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
