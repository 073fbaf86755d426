#include "ptx/machine/fault.h"

#include <fmt/core.h>

#include "ptx/machine/block.h"

namespace ulpscope::ptx {
namespace {

constexpr int kMostCallers = 3;

std::string callers_text(const Block& block, const Instruction& instruction, int thread) {
  const Program& program = block.program();
  const Warp& warp = block.warp(thread / kWarpSize);
  std::string text;
  const Instruction* at = &instruction;
  for (int count = 0; at->routine != 0; ++count) {
    at = &program.code[warp.get(program.routines[at->routine].return_address, thread % kWarpSize) - 1];
    if (count < kMostCallers || at->routine == 0)
      text += (count == 0 ? " It was called from " : ", from ") + program.place_of(*at);
  }
  return text.empty() ? text : text + ".";
}

}  // namespace

KernelFault fault_at(const Block& block, FaultKind kind, const Instruction& instruction, int thread,
                     std::string_view what) {
  return KernelFault(fault_word(kind),
                     fmt::format("{}: {} of {} {}{}", block.program().place_of(instruction), block.thread_name(thread),
                                 block.name(), what, callers_text(block, instruction, thread)));
}

}  // namespace ulpscope::ptx
