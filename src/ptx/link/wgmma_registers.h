#pragma once

#include <cstddef>
#include <vector>

#include "ptx/program/program.h"

namespace ulpscope::ptx {

// Finds the registers that a wgmma uses, and those that their bits are moved to. Sets Instruction::is_watched wherever
// another instruction uses one. It runs before the `count` registers are allocated.
std::vector<bool> watch_wgmma_registers(Program& program, size_t count);

}  // namespace ulpscope::ptx
