#include "ptx/link/wgmma_registers.h"

#include <algorithm>

namespace ulpscope::ptx {

std::vector<bool> watch_wgmma_registers(Program& program, size_t count) {
  std::vector<bool> watched(count);
  bool has_grown = false;
  const auto watch = [&](Operand operand) {
    has_grown = has_grown || !watched[operand.slot];
    watched[operand.slot] = true;
  };
  const auto has_watched = [&](const std::vector<Operand>& operands) {
    return std::ranges::any_of(operands, [&](Operand operand) { return watched[operand.slot]; });
  };
  for (const Instruction& instruction : program.code) {
    if (instruction.on_warpgroup == nullptr) continue;
    std::ranges::for_each(instruction.results, watch);
    const size_t known = std::min<size_t>(instruction.known_sources, instruction.sources.size());
    std::for_each(instruction.sources.begin() + static_cast<ptrdiff_t>(known), instruction.sources.end(), watch);
  }
  while (has_grown) {
    has_grown = false;
    for (Instruction& instruction : program.code) {
      if (instruction.on_warpgroup != nullptr) continue;
      if (instruction.moves_bits && has_watched(instruction.sources)) std::ranges::for_each(instruction.results, watch);
      instruction.is_watched = has_watched(instruction.sources) || has_watched(instruction.results);
    }
  }
  return watched;
}

}  // namespace ulpscope::ptx
