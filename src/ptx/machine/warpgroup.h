#pragma once

// Four warps that execute wgmma together, and the registers that such an operation holds while it is in flight.

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "ptx/machine/async_accesses.h"
#include "ptx/program/instruction.h"

namespace ulpscope::ptx {

inline constexpr int kWarpgroupWarps = 4;

// A wgmma gives its results at once here, so a missing wait or fence shows only in this record of one warp's registers.
// Compilers copy accumulators freely and leave it to ptxas to drop the copies, so a copy counts as the register itself.
class WgmmaRegisters {
 public:
  void start();
  void fence();
  // `group` counts the warpgroup's groups from 1.
  void begin(Warp& warp, const Instruction& wgmma, bool reads_accumulator, uint32_t group);
  // Records that the groups up to `last` are complete.
  void wait(uint32_t last);
  // Called before an instruction that is watched.
  void follow(Warp& warp, const Instruction& instruction, LaneMask lanes);

 private:
  struct State {
    const Instruction* writer = nullptr;
    // The writer's group, or 0 unless the writer is a wgmma.
    uint32_t group = 0;
    // How many fences came before the write.
    uint32_t fences = 0;
  };

  State& state_of(Operand operand);

  std::vector<State> states_;
  uint32_t fences_ = 0;
  uint32_t last_complete_ = 0;
  bool has_fence_since_wait_ = false;
};

class Warpgroup {
 public:
  explicit Warpgroup(std::span<Warp, kWarpgroupWarps> warps) : warps_(warps) {}

  void start();
  std::span<Warp, kWarpgroupWarps> warps() const { return warps_; }

  // Adds a wgmma to the open group, and returns that group's completion.
  CompletionId begin(const Instruction& wgmma, bool reads_accumulator);
  void commit();
  // `pending` is how many of the latest groups may stay in flight.
  void wait(uint64_t pending);

 private:
  struct Group {
    CompletionId completion;
    // A group cannot complete before all four warps have issued it, so a wait for it comes after what they had done.
    VectorClock issued;
  };

  std::span<Warp, kWarpgroupWarps> warps_;
  CompletionId open_ = 0;
  uint32_t committed_ = 0;
  std::deque<Group> in_flight_;
};

}  // namespace ulpscope::ptx
