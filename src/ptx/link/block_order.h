#pragma once

#include <vector>

#include "ptx/program/instruction.h"

namespace ulpscope::ptx {

// When the lanes of a warp diverge, it always runs those at the earliest instruction. They reconverge as on a GPU if
// each basic block comes after those that lead to it, and after the loops that it is an exit of; nvcc often writes them
// otherwise.
//
// Appends a function's code to `program` in such an order. Its branches count from its own start, and it does not run
// off its end.
void append_in_convergence_order(std::vector<Instruction> code, std::vector<Instruction>& program);

}  // namespace ulpscope::ptx
