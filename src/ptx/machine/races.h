#pragma once

// Finds accesses to one block's shared memory that nothing puts in order.
//
// Time is a counter that each synchronisation advances. An access comes before what another thread does now if it is
// older than the last barrier of the block, or than the last meeting of the warp that they are both in; or else if that
// thread's vector clock says so. Only the rarer ways to synchronise need such clocks: parts of a warp, barriers for
// some warps, flags and locks.
//
// Most reads are far from all that has been written since the last barrier, and no write comes near them before the
// next. Those are only noted in a log, which is entered into the cells if such a write does come.

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "ptx/program/lanes.h"
#include "ptx/simd/lane_tools.h"

namespace ulpscope::ptx {

// Two accesses are no race if one is atomic and the other is not plain.
enum class Strength : uint8_t { plain, volatile_, atomic };

// One access. From the top: the time, the instruction, whether it repeats a write, the strength, and the thread.
struct Stamp {
  static constexpr uint64_t kThreadBits = 0x3FF;
  static constexpr uint64_t kRepeatBit = 1 << 12;
  // Of an asynchronous copy that has not been waited for.
  static constexpr uint32_t kInFlight = UINT32_MAX;

  uint64_t bits = 0;

  static Stamp of(uint32_t time, uint32_t instruction, Strength strength) {
    return {uint64_t{time} << 32 | instruction << 13 | static_cast<uint32_t>(strength) << 10};
  }
  Stamp by(int thread) const { return {bits | static_cast<uint32_t>(thread)}; }
  uint32_t time() const { return bits >> 32; }
  uint32_t instruction() const { return static_cast<uint32_t>(bits) >> 13; }
  int strength() const { return static_cast<int>(bits >> 10 & 3); }
  int thread() const { return static_cast<int>(bits & kThreadBits); }
  int warp() const { return thread() / kWarpSize; }
};

struct Race {
  int lane = -1;
  Stamp earlier;
  bool earlier_wrote = false;

  explicit operator bool() const { return lane >= 0; }
};

// What the lanes of a warp access.
struct SharedAccess {
  // With the thread of lane 0.
  Stamp stamp;
  LaneMask lanes;
  uint32_t size;
  Reach reach;
  std::array<uint32_t, kWarpSize> offsets;
};

// Some of the runs of 16 bytes that shared memory is made of.
class ChunkSet {
 public:
  explicit ChunkSet(size_t chunks) : words_(chunks / 64 + 1) {}

  void clear();
  void put(uint32_t offset, bool is_member);
  // All from the lowest offset to the highest.
  void add(Reach reach);
  bool meets(Reach reach) const;

 private:
  std::vector<uint64_t> words_;
};

// For each thread, the time before which its accesses are known to have happened.
using VectorClock = std::vector<uint32_t>;

class RaceDetector {
 public:
  // With no bytes it does nothing.
  RaceDetector(size_t bytes, int threads);

  bool is_active() const { return !granules_.empty(); }
  uint32_t now() const { return now_; }

  void start_block();
  void barrier();
  // `is_whole` if those are all the lanes that have not exited.
  void meet(int warp, LaneMask lanes, bool is_whole) {
    if (is_whole && !has_unequal_clocks_[warp]) {
      warp_met_[warp] = ++now_;
    } else {
      acquire(warp, lanes, is_whole, {});
    }
  }
  // Adds what the lanes have done and know of to `clock`.
  void release(int warp, LaneMask lanes, VectorClock& clock);
  // The lanes meet, and learn what `clock` holds.
  void acquire(int warp, LaneMask lanes, bool is_whole, VectorClock clock);
  // The same through a flag or a lock at some place in any memory.
  void release_at(const std::byte* place, int warp, LaneMask lanes);
  void acquire_at(const std::byte* place, int warp, LaneMask lanes);

  Race read(const SharedAccess& access);
  // Threads may all store one value. `repeating` are the lanes that change nothing by their write.
  Race write(const SharedAccess& access, LaneMask repeating);
  // Dates a write that was in flight to now.
  void land(uint32_t offset, uint32_t size);

 private:
  // The last write and the last read, each with one by another thread: of another warp if there is any. Only an atomic
  // write can follow another thread's without being ordered after it.
  struct Cell {
    Stamp write;
    Stamp other_write;
    Stamp read;
    Stamp other_read;
  };

  template <typename Visit>
  void for_each_cell(uint32_t offset, uint32_t size, Visit visit);
  Race enter_read(const SharedAccess& access);
  void enter_log();
  void split(uint32_t chunk, uint32_t granule);
  bool is_old(Stamp stamp) const { return stamp.bits < block_met_; }
  void keep_beside(Stamp last, Stamp access, Stamp& other) const;
  bool conflicts(Stamp earlier, Stamp access) const;

  // For each 16 bytes, how many share a cell: the size of the smallest access there so far.
  std::vector<uint8_t> granules_;
  // A plane for each of the 16 bytes, so that the cells in use lie close together.
  std::unique_ptr<Cell[], void (*)(void*)> cells_;
  size_t plane_;
  int threads_;
  uint32_t now_ = 0;
  // As the bits of a stamp.
  uint64_t block_met_ = 0;
  std::array<uint32_t, kWarpSize> warp_met_ = {};
  std::array<bool, kWarpSize> has_unequal_clocks_ = {};
  // Empty if no thread has one.
  std::vector<std::shared_ptr<const VectorClock>> clocks_;
  std::map<const std::byte*, VectorClock> flags_;

  std::vector<SharedAccess> log_;
  ChunkSet logged_;
  // Since the last barrier, or by a copy that was in flight then.
  ChunkSet written_;
  ChunkSet in_flight_;
  std::vector<uint32_t> copies_in_flight_;
};

}  // namespace ulpscope::ptx
