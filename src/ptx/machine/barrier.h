#pragma once

// What a block needs to know of the instructions bar and barrier. Their sources are the barrier's number, the number
// of threads, and for a reduction the predicate.

#include <cstdint>

#include "ptx/machine/warp.h"

namespace ulpscope::ptx {

// In Instruction::choices[0], where the others wait. For a reduction, choices[1] is popc, and or or.
inline constexpr uint8_t kBarrierArrives = 1;

struct BarrierOperands {
  uint32_t number = 0;
  // 0 for all.
  uint32_t threads = 0;
  bool waits = true;
  // Whether all lanes of a warp must execute the very same instruction.
  bool is_aligned = true;

  bool operator==(const BarrierOperands&) const = default;
};

inline BarrierOperands barrier_operands(const Warp& warp, const Instruction& instruction, int lane) {
  return {.number = static_cast<uint32_t>(warp.get(instruction.sources[0], lane)),
          .threads = static_cast<uint32_t>(warp.get(instruction.sources[1], lane)),
          .waits = instruction.choices[0] != kBarrierArrives,
          .is_aligned = instruction.has(Flag::aligned)};
}

uint32_t barrier_result(const Instruction& instruction, uint32_t true_votes, uint32_t votes);

}  // namespace ulpscope::ptx
