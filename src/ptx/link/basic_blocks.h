#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ptx/program/instruction.h"

namespace ulpscope::ptx {

// Returns the number of each instruction's basic block.
inline std::vector<uint32_t> basic_blocks(std::span<const Instruction> code) {
  std::vector<uint32_t> blocks(code.size() + 1);
  for (size_t i = 0; i < code.size(); ++i) {
    const Flow flow = code[i].flow;
    if (flow == Flow::branch) blocks[code[i].target] = 1;
    if (flow == Flow::branch || flow == Flow::leaves || flow == Flow::ends) blocks[i + 1] = 1;
  }
  for (size_t i = 1; i < blocks.size(); ++i) blocks[i] += blocks[i - 1];
  return blocks;
}

}  // namespace ulpscope::ptx
