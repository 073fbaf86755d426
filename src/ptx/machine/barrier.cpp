#include "ptx/machine/barrier.h"

#include <array>

#include "ptx/machine/warp.h"

namespace ulpscope::ptx {

BarrierOperands barrier_operands(const Warp& warp, const Instruction& instruction, int lane) {
  return {.number = static_cast<uint32_t>(warp.get(instruction.sources[0], lane)),
          .threads = static_cast<uint32_t>(warp.get(instruction.sources[1], lane)),
          .waits = instruction.choices[0] != kBarrierArrives,
          .is_aligned = instruction.has(Flag::aligned)};
}

uint32_t barrier_result(const Instruction& instruction, uint32_t true_votes, uint32_t votes) {
  const std::array<uint32_t, 3> popc_and_or = {true_votes, true_votes == votes, true_votes != 0};
  return popc_and_or[instruction.choices[1]];
}

}  // namespace ulpscope::ptx
