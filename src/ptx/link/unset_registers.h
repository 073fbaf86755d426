#pragma once

#include "ptx/program/program.h"

namespace ulpscope::ptx {

// Fills Program::unset_registers, once the registers are allocated. Correct kernels have such registers too, for
// example a variable that is set and used under the same condition, so only the run can tell whether the value matters.
void find_unset_registers(Program& program);

}  // namespace ulpscope::ptx
