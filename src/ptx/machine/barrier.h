#pragma once

// What a block needs to know of the instructions bar and barrier. Their sources are the barrier's number, the number
// of threads, and for a reduction the predicate.

#include <array>
#include <cstdint>

#include "ptx/machine/warp.h"

namespace ulpscope::ptx {

// The value of Instruction::choices[0] for bar.arrive, the only form that does not wait. For a reduction, choices[1]
// selects .popc, .and or .or.
inline constexpr uint8_t kBarrierArrives = 1;

struct BarrierOperands {
  uint32_t number = 0;
  // The number of threads that take part, or 0 for the whole block.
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

inline uint32_t barrier_result(const Instruction& instruction, uint32_t true_votes, uint32_t votes) {
  const std::array<uint32_t, 3> popc_and_or = {true_votes, true_votes == votes, true_votes != 0};
  return popc_and_or[instruction.choices[1]];
}

}  // namespace ulpscope::ptx
