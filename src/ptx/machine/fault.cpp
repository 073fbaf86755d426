#include "ptx/machine/fault.h"

#include <fmt/core.h>

#include <array>

#include "ptx/machine/block.h"

namespace ulpscope::ptx {
namespace {

constexpr int kMostCallers = 3;

// In the order of the enumeration.
constexpr auto kFaultWords = std::to_array<std::string_view>(
    {"out_of_bounds", "misaligned", "unwritten_read", "unwritten_output", "race", "barrier", "step_limit", "trap"});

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

std::string fault_word(FaultKind kind) { return std::string(kFaultWords[static_cast<size_t>(kind)]); }

KernelFault fault_at(const Block& block, FaultKind kind, const Instruction& instruction, int thread,
                     std::string_view what) {
  return KernelFault(fault_word(kind),
                     fmt::format("{}: {} of {} {}{}", block.program().place_of(instruction), block.thread_name(thread),
                                 block.name(), what, callers_text(block, instruction, thread)));
}

}  // namespace ulpscope::ptx
