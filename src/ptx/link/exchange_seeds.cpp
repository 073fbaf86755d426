#include "ptx/link/exchange_seeds.h"

#include <vector>

namespace ulpscope::ptx {

void mark_exchange_seeds(Program& program) {
  // Callees come first, so a call finds its callee's answer here.
  std::vector<bool> exchanges(program.routines.size());
  Instruction* first = program.code.data();
  for (Instruction& instruction : program.code) {
    const bool is_call = instruction.has(Flag::calls);
    const bool is_barrier = instruction.flow == Flow::leaves && !is_call;
    if (is_barrier || first->routine != instruction.routine) first = &instruction;
    if (!instruction.has(Flag::compares) && !(is_call && exchanges[instruction.target])) continue;
    exchanges[instruction.routine] = true;
    for (; first != &instruction; ++first) first->set(Flag::seeds_exchange);
  }
}

}  // namespace ulpscope::ptx
