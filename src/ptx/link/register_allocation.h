#pragma once

#include <vector>

#include "ptx/program/program.h"

namespace ulpscope::ptx {

// Turns each operand's index into its slot. nvcc gives nearly every value a register of its
// own, and a warp's thousands would crowd the cache, so those that live within one basic block share their slots.
// `is_pinned` has an entry for each register, and is true for those that must not share.
void allocate_registers(Program& program, const std::vector<bool>& is_pinned);

}  // namespace ulpscope::ptx
