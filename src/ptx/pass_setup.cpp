#include "ptx/pass_setup.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "ptx/machine/special_registers.h"
#include "ptx/program/addresses.h"

namespace ulpscope::ptx {
namespace {

// Those of an H100.
constexpr int64_t kMostThreads = 1024;
constexpr int64_t kMostSharedBytes = 227 << 10;

// The kernel's parameters are its first variables.
const Variable& parameter(const Program& program, size_t index) { return program.variables[index + 1]; }

}  // namespace

void check_pass(const Pass& pass, const Program& program) {
  const Function& entry = *program.entry;
  const Dim3 block = pass.block.value_or(Dim3{1, 1, 1});
  require(volume(block) <= kMostThreads, "a block has at most {} threads, not {}.", kMostThreads, volume(block));
  if (const auto& most = entry.largest_block) {
    const int64_t threads = (*most)[0] * (*most)[1] * (*most)[2];
    require(volume(block) <= threads, "{} is compiled for blocks of at most {} threads, not {}.", quote(pass.entry),
            threads, volume(block));
  }
  if (const auto& wanted = entry.required_block) {
    require(std::ranges::equal(block, *wanted), "{} is compiled for block = [{}, {}, {}].", quote(pass.entry),
            (*wanted)[0], (*wanted)[1], (*wanted)[2]);
  }
  require(program.shared_bytes + pass.shared_memory <= kMostSharedBytes,
          "{} needs {} bytes of shared memory, and no GPU gives a block more than {}.", quote(pass.entry),
          program.shared_bytes + pass.shared_memory, kMostSharedBytes);
  require(entry.parameters.size() == pass.arguments.size(), "{} takes {} arguments, not {}.", quote(pass.entry),
          entry.parameters.size(), pass.arguments.size());
  for (size_t i = 0; i < pass.arguments.size(); ++i) {
    require(std::cmp_equal(parameter(program, i).size, pass.arguments[i].size),
            "argument {} of {} takes {} bytes, not {}.", i + 1, quote(pass.entry), parameter(program, i).size,
            pass.arguments[i].size);
  }
}

std::vector<SymbolCopy> symbol_copies(const Launch& launch, const Pass& pass, const Program& program) {
  std::vector<SymbolCopy> copies;
  for (const auto& [name, buffer] : pass.symbols) {
    const size_t before = copies.size();
    const auto consider = [&](size_t slot, const Variable& variable) {
      const std::string own = demangled(variable.name);
      if (own != name && !own.ends_with("::" + name)) return;
      const LaunchBuffer& source = launch.buffers[buffer];
      require(std::cmp_less_equal(source.size_in_bytes(), variable.size), "{} has {} bytes, and {} only {}.",
              quote(source.name), source.size_in_bytes(), quote(own), variable.size);
      copies.push_back({variable.space, slot, buffer});
    };
    for (size_t slot = 1; slot < program.variables.size(); ++slot) {
      if (program.variables[slot].space == Space::constant) consider(slot, program.variables[slot]);
    }
    for (const auto& [slot, variable] : program.globals) consider(slot, variable);
    require(copies.size() == before + 1, "{} uses {} __constant__ or __device__ variable named {}.", quote(pass.entry),
            copies.size() == before ? "no" : "more than one", quote(name));
  }
  return copies;
}

std::vector<std::string> unset_constants(const Program& program, std::span<const SymbolCopy> copies) {
  std::vector<std::string> names;
  for (size_t slot = 1; slot < program.variables.size(); ++slot) {
    const Variable& variable = program.variables[slot];
    const bool is_given = std::ranges::any_of(
        copies, [&](const SymbolCopy& copy) { return copy.space == Space::constant && copy.slot == slot; });
    // An object of an empty class has one byte.
    if (variable.space == Space::constant && variable.initial.empty() && variable.size > 1 && !is_given) {
      names.push_back(demangled(variable.name));
    }
  }
  return names;
}

std::vector<std::byte> parameter_bytes(const Launch& launch, const Pass& pass, const Program& program) {
  std::vector<uint64_t> addresses(launch.buffers.size());
  for (size_t i = 0; i < addresses.size(); ++i) addresses[i] = global_address(slot_of_buffer(i));
  std::vector<std::byte> bytes(program.parameter_bytes);
  for (size_t i = 0; i < pass.arguments.size(); ++i) {
    std::ranges::copy(pass.arguments[i].bytes(addresses), bytes.begin() + parameter(program, i).offset);
  }
  return bytes;
}

}  // namespace ulpscope::ptx
