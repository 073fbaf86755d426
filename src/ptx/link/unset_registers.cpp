#include "ptx/link/unset_registers.h"

#include <map>
#include <utility>
#include <vector>

#include "ptx/link/basic_blocks.h"

namespace ulpscope::ptx {
namespace {

struct RegisterLife {
  // The blocks that write it for all their lanes, in order.
  std::vector<uint32_t> writers;
  // The reads that no write in their own block comes before.
  std::vector<Program::UnsetRegister> open_reads;
};

// Returns the writes and reads of each register that Program::register_fills covers, keyed by its slot.
std::map<uint32_t, RegisterLife> register_lives(const Program& program, const std::vector<uint32_t>& blocks) {
  uint32_t end = 0;
  for (const Program::RegisterFill fill : program.register_fills) end += 4 * fill.words;
  std::map<uint32_t, RegisterLife> lives;
  for (uint32_t i = 0; i < program.code.size(); ++i) {
    const Instruction& instruction = program.code[i];
    const auto read = [&](Operand operand) {
      if (operand.bits == 0 || operand.slot >= end) return;
      RegisterLife& life = lives[operand.slot];
      if (life.writers.empty() || life.writers.back() != blocks[i]) life.open_reads.push_back({operand, i});
    };
    read(instruction.guard);
    for (const Operand source : instruction.sources) read(source);
    for (const Operand result : instruction.results) {
      if (instruction.guard.bits == 0 && result.slot < end) lives[result.slot].writers.push_back(blocks[i]);
    }
  }
  return lives;
}

std::vector<std::vector<uint32_t>> predecessors_of(const Program& program, const std::vector<uint32_t>& blocks) {
  std::vector<std::vector<uint32_t>> predecessors(blocks.back() + 1);
  for (size_t i = 0; i < program.code.size(); ++i) {
    const Instruction& instruction = program.code[i];
    const bool branches = instruction.flow == Flow::branch;
    const bool goes_on = instruction.guard.bits != 0 || (!branches && instruction.flow != Flow::ends);
    if (branches) predecessors[blocks[instruction.target]].push_back(blocks[i]);
    if (goes_on && blocks[i + 1] != blocks[i]) predecessors[blocks[i + 1]].push_back(blocks[i]);
  }
  return predecessors;
}

}  // namespace

void find_unset_registers(Program& program) {
  const std::vector<uint32_t> blocks = basic_blocks(program.code);
  const std::vector<std::vector<uint32_t>> predecessors = predecessors_of(program, blocks);
  std::vector<bool> is_entry(predecessors.size());
  for (const Routine& routine : program.routines) is_entry[blocks[routine.start]] = true;

  // For each block, the last register whose search need not go back through it.
  std::vector<const RegisterLife*> closed(predecessors.size());
  const auto leads_back_to_entry = [&](const RegisterLife& life, uint32_t start) {
    for (std::vector<uint32_t> open = {start}; !open.empty();) {
      const uint32_t block = open.back();
      open.pop_back();
      if (is_entry[block]) return true;
      for (const uint32_t earlier : predecessors[block]) {
        if (std::exchange(closed[earlier], &life) != &life) open.push_back(earlier);
      }
    }
    return false;
  };
  for (const auto& [slot, life] : register_lives(program, blocks)) {
    for (const uint32_t writer : life.writers) closed[writer] = &life;
    for (const Program::UnsetRegister& read : life.open_reads) {
      if (!leads_back_to_entry(life, blocks[read.reader])) continue;
      program.unset_registers.push_back(read);
      break;
    }
  }
}

}  // namespace ulpscope::ptx
