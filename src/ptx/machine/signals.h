#pragma once

// When each block has told other blocks something, by an atomic or volatile write or at a cluster's barrier. Only the
// writes that come before such a signal are published: safe for a block that has seen it.

#include <array>
#include <cstdint>
#include <unordered_map>

#include "ptx/program/lanes.h"

namespace ulpscope::ptx {

struct BlockSignals {
  // For each warp, how many it has given.
  std::array<uint32_t, kWarpSize> counts = {};
  // A bit for each warp that has given one in `last_phase`, which is the phase of the block's latest.
  uint32_t last_warps = 0;
  uint32_t last_phase = 0;
  bool is_running = false;

  void add(uint32_t phase, int warp) {
    ++counts[warp];
    last_warps = (phase == last_phase ? last_warps : 0) | lane_bit(warp);
    last_phase = phase;
  }
};

// By the index of the block. One that has finished without a signal may be left out.
using Signals = std::unordered_map<int64_t, BlockSignals>;

}  // namespace ulpscope::ptx
