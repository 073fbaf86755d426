#include "device/poison.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/bytes.h"

namespace ulpscope::ptx {
namespace {

constexpr uint64_t kPoison = 0xFFF5'FFF5'FFF5'FFF5;

template <typename Run>
std::vector<ByteState> states_by_runs(std::span<const std::byte> bytes) {
  std::vector<ByteState> states;
  for (size_t at = 0; at + sizeof(Run) <= bytes.size(); at += sizeof(Run)) {
    if (load_unaligned<Run>(&bytes[at]) != static_cast<Run>(kPoison)) continue;
    states.resize(bytes.size());
    std::fill_n(&states[at], sizeof(Run), ByteState::unwritten);
  }
  return states;
}

}  // namespace

void fill_with_poison(std::span<std::byte> bytes) {
  size_t at = 0;
  for (; at + sizeof(kPoison) <= bytes.size(); at += sizeof(kPoison))
    std::memcpy(&bytes[at], &kPoison, sizeof(kPoison));
  if (at < bytes.size()) std::memcpy(&bytes[at], &kPoison, bytes.size() - at);
}

std::vector<ByteState> states_by_poison(std::span<const std::byte> bytes, size_t run) {
  return (run == 2 ? states_by_runs<uint16_t> : run == 4 ? states_by_runs<uint32_t> : states_by_runs<uint64_t>)(bytes);
}

}  // namespace ulpscope::ptx
