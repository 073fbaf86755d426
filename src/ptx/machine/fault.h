#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "launch/runner.h"
#include "ptx/program/instruction.h"

namespace ulpscope::ptx {

class Block;

enum class FaultKind : uint8_t {
  out_of_bounds,
  misaligned,
  unwritten_read,
  unwritten_output,
  race,
  barrier,
  step_limit,
  trap,
};

// The word for it in KernelFault::kind().
std::string fault_word(FaultKind kind);

// `what` follows the line and the thread, and starts with a verb.
KernelFault fault_at(const Block& block, FaultKind kind, const Instruction& instruction, int thread,
                     std::string_view what);

}  // namespace ulpscope::ptx
