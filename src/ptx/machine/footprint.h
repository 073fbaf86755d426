#pragma once

// What the blocks that one CPU thread runs have touched of an allocation in global memory. That shows races: blocks
// run one after another here, so a kernel that lacks an atomicAdd would otherwise give the right sum.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "ptx/program/lanes.h"

namespace ulpscope::ptx {

// One warp's work between two barriers.
struct Turn {
  int64_t block = 0;
  uint32_t phase = 0;
  int warp = 0;

  bool operator==(const Turn&) const = default;
  bool is_concurrent_with(const Turn& other) const {
    return block != other.block || (phase == other.phase && warp != other.warp);
  }
};

// Each lane's bytes lie within one aligned run of 16.
struct GlobalAccess {
  Turn turn;
  LaneMask lanes = 0;
  const uint32_t* offsets = nullptr;
  uint32_t size = 0;
  bool is_dense = false;
  bool writes = false;
  // The lanes that cannot be in a race.
  LaneMask excused = 0;
  // Whether the block has seen a flag, which may say that the others have finished reading.
  bool may_follow_reads = false;
};

class Footprint {
 public:
  struct Conflict {
    int lane;
    uint64_t byte;
  };

  explicit Footprint(uint64_t bytes) : pages_(bytes / kWordBytes / kPageWords + 1) {}

  // Returns a byte that a concurrent turn has touched too, if one of the two writes it.
  std::optional<Conflict> add(const GlobalAccess& access);
  // The same among atomic writes and plain reads alone, where two writes are no conflict. Reads count from the first
  // such write on, so that other kernels pay nothing.
  std::optional<Conflict> add_beside_atomics(const GlobalAccess& access);
  // Takes in another thread's. Returns whether one of the two wrote a byte that the other touched.
  bool absorb(Footprint& other);

 private:
  static constexpr uint64_t kWordBytes = 64;
  static constexpr uint64_t kPageWords = 16;

  // A bit for each byte.
  struct Touched {
    uint64_t read = 0;
    uint64_t written = 0;

    Touched operator|(Touched other) const { return {read | other.read, written | other.written}; }
  };

  // Sorted as the last turn that came here saw them. The next one sorts them anew.
  struct Word {
    Turn turn;
    Touched own;
    Touched other_warps;
    Touched before_barrier;
    Touched other_blocks;

    Touched all() const { return own | other_warps | before_barrier | other_blocks; }
  };

  using Page = std::array<Word, kPageWords>;

  uint64_t add_to_word(uint64_t index, uint64_t bytes, const GlobalAccess& access);

  std::vector<std::unique_ptr<Page>> pages_;
  bool has_atomic_writes_ = false;
  std::unique_ptr<Footprint> beside_atomics_;
};

}  // namespace ulpscope::ptx
