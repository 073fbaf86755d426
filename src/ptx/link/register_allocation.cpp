#include "ptx/link/register_allocation.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "ptx/link/basic_blocks.h"

namespace ulpscope::ptx {
namespace {

// What a variable holds that was never initialised. A zero would hide that, and a GPU has what was there before.
constexpr uint32_t kNanInEveryFormat = 0x7FFF7FFF;

struct RegisterUse {
  static constexpr uint32_t kNone = UINT32_MAX;

  uint32_t slot = kNone;
  uint32_t block = kNone;
  uint32_t last = 0;
  int bits = 0;
  // Whether it is written for all lanes before it is read, and used in one basic block only.
  bool is_temporary = false;
  bool is_read = false;
  bool is_only_tested = true;
};

template <typename Visit>
void for_each_read(Instruction& instruction, Visit visit) {
  if (instruction.guard.bits != 0) visit(instruction.guard);
  for (Operand& source : instruction.sources) visit(source);
}

std::vector<RegisterUse> find_uses(std::vector<Instruction>& code, size_t count) {
  const std::vector<uint32_t> blocks = basic_blocks(code);
  std::vector<RegisterUse> uses(count);
  for (uint32_t i = 0; i < code.size(); ++i) {
    const uint32_t block = blocks[i];
    const auto touch = [&](Operand operand, bool defines) -> RegisterUse& {
      RegisterUse& use = uses[operand.slot];
      use.is_temporary = use.block == RegisterUse::kNone ? defines : use.is_temporary && use.block == block;
      use.block = block;
      use.last = i;
      use.bits = operand.bits;
      return use;
    };
    const bool is_test = code[i].compute != nullptr && code[i].results[0].bits == 1;
    for_each_read(code[i], [&](Operand operand) {
      RegisterUse& use = touch(operand, false);
      use.is_read = true;
      use.is_only_tested = use.is_only_tested && is_test;
    });
    for (const Operand result : code[i].results) touch(result, code[i].guard.bits == 0);
  }
  return uses;
}

void mark_use_of_results(Program& program, const std::vector<RegisterUse>& uses) {
  for (Instruction& instruction : program.code) {
    if (!std::ranges::any_of(instruction.results, [&](Operand result) { return uses[result.slot].is_read; })) continue;
    instruction.set(Flag::result_is_used);
    if (instruction.results.size() > 1 || !uses[instruction.results[0].slot].is_only_tested) continue;
    instruction.set(Flag::result_is_only_tested);
  }
}

}  // namespace

void allocate_registers(Program& program, const std::vector<bool>& is_pinned) {
  std::vector<RegisterUse> uses = find_uses(program.code, is_pinned.size());
  for (size_t i = 0; i < uses.size(); ++i) uses[i].is_temporary = uses[i].is_temporary && !is_pinned[i];
  mark_use_of_results(program, uses);
  const auto new_slot = [&](bool is_wide) {
    return std::exchange(program.register_bytes, program.register_bytes + kWarpSize * (is_wide ? 8 : 4));
  };
  std::vector<Operand*> fixed;
  fixed.reserve(program.constants.size() + program.specials.size() + program.parameters.size());
  for (auto& constant : program.constants) fixed.push_back(&constant.first);
  for (auto& special : program.specials) fixed.push_back(&special.first);
  for (ParameterValue& parameter : program.parameters) fixed.push_back(&parameter.operand);
  for (const Operand* operand : fixed) uses[operand->slot].block = RegisterUse::kNone;
  // The message of a fault reads the return addresses, even in a function that never returns.
  for (const Routine& routine : program.routines) {
    if (routine.return_address.bits != 0) uses[routine.return_address.slot].is_temporary = false;
  }
  for (const int bits : {1, 8, 16, 32, 64}) {
    const uint32_t start = program.register_bytes;
    for (RegisterUse& use : uses) {
      if (use.bits == bits && use.block != RegisterUse::kNone && !use.is_temporary) use.slot = new_slot(bits == 64);
    }
    program.register_fills.push_back(
        {(program.register_bytes - start) / 4, static_cast<uint32_t>(kNanInEveryFormat & ones(bits))});
  }

  // The free slots are pooled by width. Lanes of one warp may be in different blocks, and must not overlap each other's
  // values.
  std::array<std::vector<uint32_t>, 2> free;
  const auto assign = [&](Operand& operand) {
    RegisterUse& use = uses[operand.slot];
    std::vector<uint32_t>& pool = free[operand.is_wide() ? 1 : 0];
    if (use.slot == RegisterUse::kNone && use.is_temporary && !pool.empty()) {
      use.slot = pool.back();
      pool.pop_back();
    }
    if (use.slot == RegisterUse::kNone) use.slot = new_slot(operand.is_wide());
    operand.slot = use.slot;
  };
  std::vector<RegisterUse*> ending;
  for (uint32_t i = 0; i < program.code.size(); ++i) {
    Instruction& instruction = program.code[i];
    const auto assign_here = [&](Operand& operand) {
      if (uses[operand.slot].last == i) ending.push_back(&uses[operand.slot]);
      assign(operand);
    };
    for_each_read(instruction, assign_here);
    std::ranges::for_each(instruction.results, assign_here);
    for (RegisterUse* use : ending) {
      if (std::exchange(use->is_temporary, false)) free[use->bits == 64 ? 1 : 0].push_back(use->slot);
    }
    ending.clear();
    if (instruction.kernel == nullptr) continue;
    instruction.slots[0] = instruction.results[0].slot;
    instruction.has_wide_result = instruction.results[0].is_wide();
    std::ranges::transform(instruction.sources, instruction.slots.begin() + 1, &Operand::slot);
  }
  for (Operand* operand : fixed) assign(*operand);
  for (Routine& routine : program.routines) {
    if (routine.return_address.bits != 0) assign(routine.return_address);
  }
}

}  // namespace ulpscope::ptx
