#pragma once

// When each block has told other blocks something, by an atomic or volatile write or at a cluster's barrier. Only the
// writes that come before such a signal, and before a fence or a release that does, are published: safe for a block
// that has seen it.

#include <algorithm>
#include <array>
#include <cstdint>
#include <unordered_map>
#include <utility>

#include "ptx/program/lanes.h"

namespace ulpscope::ptx {

struct BlockSignals {
  // For each warp, how many of its signals and fences count.
  std::array<uint32_t, kWarpSize> counts = {};
  // A bit for each warp that has given one in `last_phase`, which is the phase of the block's latest.
  uint32_t last_warps = 0;
  uint32_t last_phase = 0;
  bool is_running = false;

  void add(uint32_t phase, uint32_t warps) {
    if (phase < last_phase) return;
    last_warps = (phase == last_phase ? last_warps : 0) | warps;
    last_phase = phase;
  }
};

// What a running block has written and fenced, which decides how much its next signal publishes.
class Publisher {
 public:
  uint32_t count(int warp) const { return counts_[warp]; }

  void note_write(uint32_t phase, int warp) {
    enter(phase);
    unfenced_warps_ |= lane_bit(warp);
  }

  // A fence covers the warp's own writes, and all writes before the last barrier.
  void note_fence(uint32_t phase, int warp) {
    enter(phase);
    unfenced_warps_ &= ~lane_bit(warp);
    has_earlier_unfenced_ = false;
    add(phase, warp, fences_);
  }

  // If a write is still to be fenced, the signal stands only for the fences so far.
  void signal(uint32_t phase, int warp, BlockSignals& published) {
    enter(phase);
    if (!has_earlier_unfenced_ && !has_lane(unfenced_warps_, warp)) return add(phase, warp, published);
    std::ranges::transform(published.counts, fences_.counts, published.counts.begin(), std::ranges::max);
    published.add(fences_.last_phase, fences_.last_warps);
  }

 private:
  void enter(uint32_t phase) {
    if (std::exchange(phase_, phase) != phase && std::exchange(unfenced_warps_, 0) != 0) has_earlier_unfenced_ = true;
  }

  void add(uint32_t phase, int warp, BlockSignals& signals) {
    signals.counts[warp] = ++counts_[warp];
    signals.add(phase, lane_bit(warp));
  }

  std::array<uint32_t, kWarpSize> counts_ = {};
  BlockSignals fences_;
  uint32_t phase_ = 0;
  uint32_t unfenced_warps_ = 0;
  bool has_earlier_unfenced_ = false;
};

// The signals, keyed by the index of the block. A block that has finished without a signal may be left out.
using Signals = std::unordered_map<int64_t, BlockSignals>;

}  // namespace ulpscope::ptx
