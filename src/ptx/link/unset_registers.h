#pragma once

#include "ptx/program/program.h"

namespace ulpscope::ptx {

// Fills Program::unset_registers, once the registers are allocated. Correct kernels have some too, as a variable that
// is set and used under one condition, so only the run can tell whether such a value matters.
void find_unset_registers(Program& program);

}  // namespace ulpscope::ptx
