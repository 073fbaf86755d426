#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace ulpscope::ptx {

using Dim3 = std::array<uint32_t, 3>;

constexpr int64_t volume(const Dim3& extents) { return int64_t{extents[0]} * extents[1] * extents[2]; }

// x runs fastest.
constexpr Dim3 coordinates(int64_t index, const Dim3& extents) {
  return {static_cast<uint32_t>(index % extents[0]), static_cast<uint32_t>(index / extents[0] % extents[1]),
          static_cast<uint32_t>(index / extents[0] / extents[1])};
}

struct ThreadPlace {
  Dim3 grid;
  Dim3 block;
  Dim3 cluster;
  Dim3 block_index;
  int thread = 0;
  uint32_t static_shared = 0;
  uint32_t dynamic_shared = 0;
  uint64_t grid_workspace = 0;
};

struct SpecialRegister {
  std::string_view name;
  uint32_t (*value)(const ThreadPlace&);
  // If true, the value is the same for all threads of a block. If false, it is the same in all blocks.
  bool varies_by_block = false;
  int bits = 32;
};

std::span<const SpecialRegister> special_registers();

}  // namespace ulpscope::ptx
