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
