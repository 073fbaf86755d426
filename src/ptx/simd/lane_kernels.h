#pragma once

// The fast twins of the commonest instructions, and the loops over lanes that the interpreter itself needs. They are
// compiled for each SIMD target, and chosen at run time.

#include <cstdint>
#include <map>
#include <string>

#include "ptx/program/lanes.h"

namespace ulpscope::ptx {

// By opcode. Each has the bits of its row's `compute`.
using LaneKernels = std::map<std::string, LaneKernel, std::less<>>;
const LaneKernels& lane_kernels();

// What makes an offset of an address, and which offsets are allowed.
struct Bounds {
  uint64_t shift;
  uint64_t last;
  uint32_t size;
  uint32_t alignment;
};

struct Located {
  LaneMask inside;
  // Whether each offset is `size` more than the one before.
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
  LaneMask (*true_lanes)(const uint32_t* predicate);
  LaneMask (*equal_lanes)(const uint32_t* values, uint32_t value);
  void (*blend)(void* kept, const void* values, LaneMask lanes);
  void (*blend_wide)(void* kept, const void* values, LaneMask lanes);
  Located (*locate)(const void* addresses, const Bounds& bounds, uint64_t* offsets);
  Located (*locate_wide)(const void* addresses, const Bounds& bounds, uint64_t* offsets);
  // Also writes the offsets in 32 bits, with `base` added.
  Reach (*reach)(const uint64_t* offsets, LaneMask lanes, uint32_t base, uint32_t* narrow);
  // Copies a register to memory. Returns the lanes that changed what was there.
  LaneMask (*replace)(void* memory, const uint32_t* values);
};

const LaneTools& lane_tools();

}  // namespace ulpscope::ptx
