#pragma once

#include <cstddef>

#include "ptx/program/program.h"

namespace ulpscope::ptx {

// Turns each operand's index, which is below `count`, into its slot. nvcc gives nearly every value a register of its
// own, and a warp's thousands would crowd the cache, so those that live within one basic block share their slots.
void allocate_registers(Program& program, size_t count);

}  // namespace ulpscope::ptx
