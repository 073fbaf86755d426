#pragma once

#include <string_view>

#include "base/kernel_fault.h"
#include "ptx/program/instruction.h"

namespace ulpscope::ptx {

class Block;

// `what` follows the line and the thread, and starts with a verb.
KernelFault fault_at(const Block& block, FaultKind kind, const Instruction& instruction, int thread,
                     std::string_view what);

}  // namespace ulpscope::ptx
