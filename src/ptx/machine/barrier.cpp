#include "ptx/machine/barrier.h"

#include <array>

namespace ulpscope::ptx {

uint32_t barrier_result(const Instruction& instruction, uint32_t true_votes, uint32_t votes) {
  const std::array<uint32_t, 3> popc_and_or = {true_votes, true_votes == votes, true_votes != 0};
  return popc_and_or[instruction.choices[1]];
}

}  // namespace ulpscope::ptx
