#pragma once

// What the blocks that one CPU thread runs have touched of an allocation in global memory. That shows races: blocks
// run one after another here, so a kernel that lacks an atomicAdd would otherwise give the right sum.

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "ptx/machine/signals.h"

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
  // The signals of all blocks, or null unless the kernel orders memory. If it does, a flag that the block has seen is
  // taken to follow every access except an unpublished write.
  const Signals* signals = nullptr;
  // How many signals the warp has given so far.
  uint32_t signal_count = 0;
};

// The bytes of one lane that a concurrent turn has touched too, counted from the lane's first.
struct Conflict {
  int lane;
  uint16_t written;
  uint16_t read;
};

class Footprint {
 public:
  explicit Footprint(uint64_t bytes) : pages_(bytes / kWordBytes / kPageWords + 1) {}

  // Appends to `conflicts` where the access or a concurrent turn writes what the other touches.
  void add(const GlobalAccess& access, std::vector<Conflict>& conflicts);
  // Finds conflicts between atomic writes and plain reads alone. Two atomic writes are no conflict. Reads count from
  // the first such write on, so that other kernels pay nothing.
  void add_beside_atomics(const GlobalAccess& access, std::vector<Conflict>& conflicts);
  // Merges the footprint of another CPU thread into this one. Returns whether one of the two wrote a byte that the
  // other touched.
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

  // The accesses to 64 bytes, classified relative to `turn`, the last turn that touched them. The next turn
  // reclassifies them.
  struct Word {
    Turn turn;
    Touched own;
    Touched other_warps;
    Touched before_barrier;
    Touched other_blocks;
    // What finished blocks have written after their last signal.
    uint64_t unpublished = 0;
    // A bit for each warp that has written in this phase, and the count of signals at the turn's first write.
    uint32_t writers = 0;
    uint32_t signal_count = 0;

    Touched all() const { return own | other_warps | before_barrier | other_blocks; }
    uint64_t written_after(const BlockSignals& signals) const;
  };

  using Page = std::array<Word, kPageWords>;

  Touched add_to_word(uint64_t index, uint64_t bytes, const GlobalAccess& access);

  std::vector<std::unique_ptr<Page>> pages_;
  bool has_atomic_writes_ = false;
  std::unique_ptr<Footprint> beside_atomics_;
};

}  // namespace ulpscope::ptx
