#pragma once

// The registers of 32 threads, and the loop that executes their instructions.
//
// Each lane has its own place in the program. Lanes at one instruction form a path, and the warp runs the earliest
// path that is not waiting, until it comes up to the next and joins it. A path that spins on memory lets the others
// run.

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "ptx/machine/fault.h"
#include "ptx/machine/unwritten.h"
#include "ptx/machine/warpgroup.h"
#include "ptx/program/instruction.h"
#include "ptx/simd/lane_tools.h"

namespace ulpscope::ptx {

class Block;
class Cluster;

struct Path {
  enum class Wait : uint8_t { none, turn, lanes, barrier };

  uint32_t position = 0;
  LaneMask lanes = 0;
  Wait wait = Wait::none;
};

// What the lanes that meet at a shuffle, a vote or the like have brought: the instruction's first source.
struct Meeting {
  LaneMask present = 0;
  std::array<uint64_t, kWarpSize> values;
  LaneMask marked = 0;
  LaneMarks marks;
};

// The copies that a thread has begun with cp.async and not yet waited for.
struct CopyQueue {
  struct Copy {
    Copy(uint32_t at, uint32_t bytes, uint32_t of) : offset(at), size(bytes), group(of) {}

    uint32_t offset;
    uint32_t size;
    uint32_t group;
  };

  std::vector<Copy> copies;
  // The number of groups that are committed.
  uint32_t open_group = 0;
};

// The groups of bulk copies that a thread has begun and not yet waited for.
struct BulkGroups {
  CompletionId open = 0;
  std::deque<CompletionId> committed;
};

class Warp {
 public:
  Warp(Block& block, int index, int id);

  static size_t row_of(Operand operand) { return operand.slot / (kWarpSize * sizeof(uint32_t)); }

  void start();
  // Runs until every lane has exited or waits: at a barrier, for lanes that do not come, or for its next turn.
  void run();

  Block& block() const { return block_; }
  Cluster& cluster() const { return cluster_; }
  const Program& program() const { return program_; }
  // Indices count within the block, and ids within the cluster.
  int index() const { return index_; }
  int thread(int lane) const { return index_ * kWarpSize + lane; }
  int id() const { return id_; }
  int thread_id(int lane) const { return id_ * kWarpSize + lane; }
  LaneMask alive() const { return alive_; }
  const std::vector<Path>& paths() const { return paths_; }
  const LaneTools& tools() const { return tools_; }
  [[noreturn]] void fault(FaultKind kind, const Instruction& instruction, int lane, std::string_view what) const;

  template <typename T = uint32_t>
  T* values(Operand operand) const {
    return reinterpret_cast<T*>(registers_.get() + operand.slot);
  }
  uint64_t get(Operand operand, int lane) const {
    return operand.is_wide() ? values<uint64_t>(operand)[lane] : values(operand)[lane] ^ (operand.negated ? 1 : 0);
  }
  void set(Operand operand, int lane, uint64_t value) {
    if (operand.is_wide()) {
      values<uint64_t>(operand)[lane] = value;
    } else {
      values(operand)[lane] = value & ones(operand.bits);
    }
  }
  void set_all(Operand operand, LaneMask lanes, uint64_t value);
  LaneMask true_lanes(Operand predicate) const {
    return tools_.equal_lanes(values(predicate), predicate.negated ? 0 : 1);
  }
  // Returns the ones among `lanes` in which a 32-bit operand has the value that it has in the first of them.
  LaneMask like_first(Operand operand, LaneMask lanes) const {
    return lanes & tools_.equal_lanes(values(operand), values(operand)[first_lane(lanes)]);
  }

  // The last pattern of addresses that was found in this register, or in one that shares its place.
  WordPattern& word_pattern(Operand address) { return word_patterns_[row_of(address) % word_patterns_.size()]; }

  bool has_marks() const { return marked_rows_ != 0 || !detours_.empty(); }
  std::vector<Detour>& detours() { return detours_; }
  LaneMask marked_lanes(Operand operand) const { return has_marks() ? marked_[row_of(operand)] : 0; }
  Mark mark_of(Operand operand, int lane) const {
    return has_lane(marked_lanes(operand), lane) ? (*marks_[row_of(operand)])[lane] : Mark();
  }
  void set_mark(Operand operand, int lane, Mark mark);
  void clear_marks(Operand operand, LaneMask lanes) {
    if (marked_lanes(operand) == 0) return;
    marked_[row_of(operand)] &= ~lanes;
    if (marked_[row_of(operand)] == 0) --marked_rows_;
  }

  // The handlers of Flow::leaves and Flow::ends call these to say where their lanes go on.
  void go(LaneMask lanes, uint32_t position, Path::Wait wait = Path::Wait::none);
  void exit(LaneMask lanes);
  // Lets the lanes at barriers go on.
  void pass_barrier();

  const Meeting& meeting() const { return meeting_; }
  // The lanes that a waiting or joining lane waits for, whether they have exited or not.
  LaneMask members(const Instruction& instruction, int lane) const;
  // Synchronises the lanes: what each does from here on comes after all that any of them has done.
  void meet(LaneMask lanes);
  // Records that the lanes have read memory that others may change.
  void poll();
  // Makes the next backward branch yield to other warps. It is called when the lanes have found a barrier incomplete.
  void yield_at_next_loop();
  bool has_fenced() const { return has_fenced_; }
  void fence();
  // Returns whether the warp has fenced in this phase, and since the last call of this function.
  bool take_fresh_fence();
  WgmmaRegisters& wgmma_registers() { return wgmma_registers_; }
  // The groups are keyed by lane. Only lanes that have begun a bulk copy have an entry.
  std::map<int, BulkGroups>& bulk_groups() { return bulk_groups_; }
  CopyQueue& copies(int lane) { return copies_[lane]; }
  // Completes every cp.async that these lanes have in flight.
  void land_copies(LaneMask lanes);

 private:
  void mark_unset_registers();
  void follow(Path path, uint32_t join);
  void compute(const Instruction& instruction, LaneMask lanes);
  void leave(const Instruction& instruction, LaneMask active, LaneMask lanes);
  bool are_all_here(const Instruction& instruction, LaneMask lanes) const;
  void bring(const Instruction& instruction, LaneMask lanes);
  void meet_here(const Instruction& instruction, LaneMask lanes);
  bool meet_across_paths();
  void complete_meeting(const std::vector<Path>& parts, LaneMask lanes);

  std::array<WordPattern, 8> word_patterns_;
  Block& block_;
  Cluster& cluster_;
  const Program& program_;
  const LaneTools& tools_;
  int index_;
  int id_;
  std::shared_ptr<std::byte> registers_;
  LaneMask alive_ = 0;
  // All paths except the one that is running. No two have the same position and wait.
  std::vector<Path> paths_;
  int polls_ = 0;
  bool has_fenced_ = false;
  std::optional<uint32_t> fresh_fence_phase_;
  // The number of entries of `marked_` that are not 0.
  int marked_rows_ = 0;
  std::vector<Detour> detours_;
  std::vector<LaneMask> marked_;
  std::vector<std::unique_ptr<LaneMarks>> marks_;
  Meeting meeting_;
  std::array<CopyQueue, kWarpSize> copies_;
  std::map<int, BulkGroups> bulk_groups_;
  WgmmaRegisters wgmma_registers_;
};

}  // namespace ulpscope::ptx
