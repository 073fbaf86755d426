#pragma once

// The two ends of a bulk copy that one thread begins. Its bytes move at once; see async_accesses.h.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ptx/instructions/atomic.h"
#include "ptx/machine/access.h"

namespace ulpscope::ptx {

// The bytes of global memory that correspond to one chunk of shared memory. The size is less than 16 at the edge of a
// tensor, and 0 beyond it.
struct GlobalChunk {
  uint64_t address = 0;
  uint32_t size = 0;
};

// How a copy combines its elements with those at its destination. With no function, it replaces them.
struct BulkReduction {
  UpdateFunction function = nullptr;
  const Type* type = nullptr;
  bool flushes = false;
};

// A run of shared memory.
struct SharedTile {
  uint64_t address = 0;
  uint32_t alignment = kChunk;
  // The swizzle mode, coded as in TensorMap.
  uint32_t swizzle = 0;
};

class BulkTransfer {
 public:
  // The transfer starts as `size` bytes that repeat `fill`.
  BulkTransfer(Warp& warp, const Instruction& in, int lane, uint32_t size, uint16_t fill = 0);

  std::span<std::byte> bytes() { return bytes_; }
  void set_mark(size_t chunk, Mark mark);

  void read_global(std::span<const GlobalChunk> pieces);
  void write_global(std::span<const GlobalChunk> pieces, const BulkReduction& reduction) const;
  void read_shared(const SharedTile& tile, CompletionId completion);
  void write_shared(const SharedTile& tile, CompletionId completion, const BulkReduction& reduction = {}) const;

 private:
  struct Located {
    const Region& region;
    // The offset in the region of each chunk of the tile.
    std::vector<uint32_t> offsets;
  };

  Mark mark(size_t chunk) const { return marks_.empty() ? Mark() : marks_[chunk]; }
  template <typename Visit>
  void for_each_piece(std::span<const GlobalChunk> pieces, Use use, Visit visit) const;
  Located locate(const SharedTile& tile, Use use, CompletionId completion) const;
  bool put(std::byte* place, size_t chunk, uint32_t size, const BulkReduction& reduction) const;
  void require_known(Mark mark) const;

  Warp& warp_;
  const Instruction& in_;
  int lane_;
  std::vector<std::byte> bytes_;
  // There is a mark for each chunk, or none if no chunk has unknown bits.
  std::vector<Mark> marks_;
};

// The value of one of the instruction's sources that is an address.
uint64_t address_source(const Warp& warp, const Instruction& in, int source, int lane);

}  // namespace ulpscope::ptx
