#pragma once

// The container in which nvcc embeds a source file's device code, compiled for one or more architectures. NVIDIA does
// not publish its layout. This is the one that nvcc 12 and 13 are seen to write.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace ulpscope::ptx {

struct EmbeddedPtx {
  enum class Compression : uint8_t { none, lz4, zstd };

  // The target architecture, such as 90 for compute_90.
  int target = 0;
  // Whether it is for that architecture or its family alone, as compute_90a is.
  bool is_specific = false;
  Compression compression = Compression::none;
  std::span<const std::byte> stored;
  uint64_t size = 0;

  std::string text() const;
};

// All of a fat binary in memory, by the size that its header states.
std::span<const std::byte> fat_binary_at(const void* start);

// Returns the PTX entries of a fat binary. Machine code is left out.
std::vector<EmbeddedPtx> read_fat_binary(std::span<const std::byte> bytes);

// Returns the PTX that a GPU of that compute capability would compile, or null if there is none.
const EmbeddedPtx* choose_ptx(std::span<const EmbeddedPtx> all, int capability);

}  // namespace ulpscope::ptx
