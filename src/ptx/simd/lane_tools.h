#pragma once

// The loops over lanes that the interpreter itself needs. They are compiled for each SIMD target, and chosen at run
// time.

#include <array>
#include <cstddef>
#include <cstdint>

#include "ptx/program/lanes.h"

namespace ulpscope::ptx {

// An address plus `shift` is an offset into a region. Offsets up to `last` are in bounds for an access of `size` bytes.
struct OffsetBounds {
  uint64_t shift;
  uint32_t last;
  uint32_t size;
  // It is the address that must be aligned, which is the offset plus `base`.
  uint32_t alignment;
  uint32_t base;
};

struct Located {
  LaneMask inside;
  // Whether each offset is `size` more than the one before, and whether all are equal. Both are valid only if all lanes
  // are inside.
  bool is_dense;
  bool is_uniform;
};

// The least and the greatest of some offsets.
struct OffsetRange {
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
  OffsetRange reach = {};

  // The variable that they point into. Its size is 0 if they are not a multiple of 4 apart, or if there is none.
  const std::byte* data = nullptr;
  // A byte for each of the variable's, which is 0 if that is written. It may be null.
  const void* states = nullptr;
  uint32_t size = 0;
  uint32_t base = 0;
  // An address plus this shift is its offset in the race detector.
  uint32_t shift = 0;
};

// A function whose name ends in _wide takes registers of 64 bits. The others take registers of 32.
struct LaneTools {
  LaneMask (*equal_lanes)(const uint32_t* values, uint32_t value);
  void (*blend)(void* kept, const void* values, LaneMask lanes);
  void (*blend_wide)(void* kept, const void* values, LaneMask lanes);
  Located (*locate)(const void* addresses, const OffsetBounds& bounds, uint32_t* offsets);
  Located (*locate_wide)(const void* addresses, const OffsetBounds& bounds, uint32_t* offsets);
  // Returns the range of the lanes' offsets with `base` added, and writes those sums to `moved`.
  OffsetRange (*reach)(const uint32_t* offsets, LaneMask lanes, uint32_t base, uint32_t* moved);
  // `gather` loads a word for each of the 32 lanes, and `are_zeros` tells whether all those words are zero. The offsets
  // lie within `size` bytes, which is below 2^31.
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
