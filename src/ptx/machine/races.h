#pragma once

// Finds accesses of threads to a cluster's shared memory that nothing puts in order. The blocks' memories lie one after
// another here.
//
// Most reads are far from all that has been written since the last barrier, and no write comes near them before the
// next. Those are only noted in a log, which is entered into the cells if such a write does come. A dense write that no
// other access comes near is logged too.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "ptx/machine/hindsight.h"
#include "ptx/machine/ordering.h"
#include "ptx/program/program.h"
#include "ptx/simd/lane_tools.h"

namespace ulpscope::ptx {

// The size of a chunk. No thread accesses more bytes at once, and bulk copies move whole chunks.
inline constexpr uint32_t kChunk = 16;

constexpr ByteMask bytes_in_chunk(uint32_t offset, uint32_t size) {
  return ones(static_cast<int>(size)) << offset % kChunk;
}

enum class Use : uint8_t { reads, writes, updates };

constexpr std::string_view verb_of(Use use) {
  return std::array{"reads", "writes", "updates"}[static_cast<size_t>(use)];
}

// Two accesses are no race if one is atomic and the other is not plain.
enum class Strength : uint8_t { plain, volatile_, atomic };

// One access, packed into 64 bits. From the highest bits down, they hold the time, the instruction, whether it repeats
// a write, the strength, and the thread.
struct Stamp {
  static constexpr int kThreadWidth = 13;
  static constexpr int kTimeShift = 35;
  static constexpr uint64_t kThreadBits = (1 << kThreadWidth) - 1;
  static constexpr uint64_t kRepeatBit = 4 << kThreadWidth;
  // The time of a cp.async that has not been waited for.
  static constexpr uint32_t kInFlight = (1 << (64 - kTimeShift)) - 1;

  uint64_t bits = 0;

  static Stamp of(uint64_t time, uint64_t instruction, Strength strength) {
    return {time << kTimeShift | (instruction << 3 | static_cast<uint64_t>(strength)) << kThreadWidth};
  }
  Stamp by(int thread) const { return {bits | static_cast<uint32_t>(thread)}; }
  uint32_t time() const { return bits >> kTimeShift; }
  uint32_t instruction() const { return (bits & ones(kTimeShift)) >> (kThreadWidth + 3); }
  int strength() const { return static_cast<int>(bits >> kThreadWidth & 3); }
  int thread() const { return static_cast<int>(bits & kThreadBits); }
  int warp() const { return thread() / kWarpSize; }
  Event event() const { return {thread(), time()}; }
};

struct Race {
  int lane = 0;
  ByteMask bytes = 0;
  Stamp earlier;
  bool earlier_wrote = false;
};

// What the lanes of a warp access.
struct SharedAccess {
  // The stamp names the thread of lane 0.
  Stamp stamp;
  LaneMask lanes;
  uint32_t size;
  OffsetRange reach;
  // Whether all 32 lanes write, each right after the one before.
  bool is_dense_write;
  std::array<uint32_t, kWarpSize> offsets;
};

// A set of the 16-byte chunks of shared memory.
class ChunkSet {
 public:
  explicit ChunkSet(size_t chunks) : words_(chunks / 64 + 1) {}

  void clear();
  bool is_empty() const;
  void put(uint32_t offset, bool is_member);
  // Adds every chunk from the lowest offset to the highest.
  void add(OffsetRange reach) {
    for_each_word(reach, [&](uint32_t word, uint64_t bits) { words_[word] |= bits; });
  }
  bool meets(OffsetRange reach) const {
    uint64_t common = 0;
    for_each_word(reach, [&](uint32_t word, uint64_t bits) { common |= words_[word] & bits; });
    return common != 0;
  }
  bool contains(uint32_t offset) const { return (words_[offset / kChunk / 64] >> offset / kChunk % 64 & 1) != 0; }

 private:
  // Calls visit(index, bits) for each word that the reach touches.
  template <typename Visit>
  [[gnu::always_inline]] static void for_each_word(OffsetRange reach, Visit visit) {
    const uint32_t first = reach.low / kChunk;
    const uint32_t last = reach.high / kChunk;
    uint64_t bits = ~uint64_t{0} << first % 64;
    for (uint32_t word = first / 64; word < last / 64; ++word) visit(word, std::exchange(bits, ~uint64_t{0}));
    visit(last / 64, bits & ~uint64_t{0} >> (63 - last % 64));
  }

  std::vector<uint64_t> words_;
};

class RaceDetector {
 public:
  // If `bytes` is 0, nothing is tracked.
  RaceDetector(size_t bytes, Ordering& order, const Program& program);

  bool is_active() const { return !granules_.empty(); }

  void start();
  // Records a barrier of all threads of the cluster.
  void barrier();

  // The races that read, write and overwrite return stay valid until the next such call.
  std::span<const Race> read(const SharedAccess& access);
  // A read may be built in this place, which spares a copy.
  SharedAccess& next_in_log() { return *log_end_; }
  // Notes the read that has been built there. Returns false, and notes nothing, if it may race or the log lacks room.
  bool try_to_log_next() {
    if (log_end_ == &log_.back()) return !is_active();
    if (has_written_ && written_.meets(log_end_->reach)) return false;
    ++log_end_;
    return true;
  }
  // Threads may all store one value. `repeating` are the lanes that change nothing by their write.
  std::span<const Race> write(const SharedAccess& access, LaneMask repeating);
  // Completes a write that was in flight, and gives it the current time.
  void land(uint32_t offset, uint32_t size);

  // The accesses to some bytes that do not come before a write that `thread` begins now through the asynchronous proxy.
  std::span<const Race> overwrite(uint32_t offset, uint32_t size, int thread);
  // Whether the threads' last writes to a chunk are safe for any asynchronous read: a proxy fence and a barrier follow
  // them.
  bool is_settled(uint32_t offset) { return !unsettled_.contains(offset) || try_to_settle(offset); }
  // Neither CUTLASS nor Triton puts a proxy fence after cp.async.
  bool needs_fence(Stamp write) const {
    return !order_.is_fenced_for_all(write.event()) && !program_.code[write.instruction()].has(Flag::copies);
  }
  using ChunkWrites = std::array<Stamp, kChunk>;
  std::span<const Stamp> last_writes(uint32_t offset, ChunkWrites& stamps);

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
  void add_race(int lane, const Cell& cell, Stamp earlier, bool earlier_wrote);
  void enter_read(const SharedAccess& access, bool may_race);
  bool can_log_write(const SharedAccess& access) const;
  void add_to_log(const SharedAccess& access);
  void enter_write(const SharedAccess& access, LaneMask repeating);
  LaneMask enter_first_writes(const SharedAccess& access);
  bool try_to_settle(uint32_t offset);
  size_t log_length() const { return log_end_ - log_.data(); }
  void clear_log();
  const ChunkSet& logged();
  void enter_log();
  void forget_recent();
  void split(uint32_t chunk, uint32_t granule);
  bool is_old(Stamp stamp) const { return stamp.bits < all_met_; }
  void keep_beside(Stamp last, Stamp access, Stamp& other) const;
  bool conflicts(Stamp earlier, Stamp access) const;

  Ordering& order_;
  const Program& program_;
  // For each chunk, how many bytes share a cell: the size of the smallest access there so far.
  std::vector<uint8_t> granules_;
  // A plane for each of the 16 bytes, so that the cells in use lie close together.
  std::unique_ptr<Cell[], void (*)(void*)> cells_;
  size_t plane_;
  // The time of the last barrier, as the bits of a stamp.
  uint64_t all_met_ = 0;
  std::vector<Race> found_;

  // There is always a spare place after the accesses that are logged.
  std::vector<SharedAccess> log_ = std::vector<SharedAccess>(1);
  SharedAccess* log_end_ = log_.data();
  // The chunks of the first `indexed_` accesses in the log. Most logs are dropped at a barrier before anyone asks for
  // them.
  ChunkSet logged_;
  size_t indexed_ = 0;
  // The chunks written since the last barrier, or by a copy that was in flight then.
  ChunkSet written_;
  // If false, `written_` is empty.
  bool has_written_ = false;
  // Whether a read has been entered into the cells since the last barrier.
  bool has_entered_reads_ = false;
  ChunkSet in_flight_;
  ChunkSet unsettled_;
  std::vector<uint32_t> copies_in_flight_;
};

}  // namespace ulpscope::ptx
