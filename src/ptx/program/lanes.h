#pragma once

#include <bit>
#include <cstdint>

namespace ulpscope::ptx {

inline constexpr int kWarpSize = 32;

// Bit i stands for lane i.
using LaneMask = uint32_t;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};

constexpr LaneMask lane_bit(int lane) { return LaneMask{1} << lane; }
constexpr bool has_lane(LaneMask lanes, int lane) { return (lanes >> lane & 1) != 0; }
constexpr int first_lane(LaneMask lanes) { return std::countr_zero(lanes); }

// Iterates over the lanes of a mask, as in `for (const int lane : EachLane{lanes})`. It is its own iterator.
struct EachLane {
  LaneMask rest;

  EachLane begin() const { return *this; }
  static EachLane end() { return {0}; }
  int operator*() const { return first_lane(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const EachLane&) const = default;
};

// This loop over the lanes is for a short body in a hot place: a whole warp needs no search for the next lane.
template <typename Body>
[[gnu::always_inline]] inline void for_lanes(LaneMask lanes, Body body) {
  if (lanes == kAllLanes) {
#pragma GCC unroll 8
    for (int lane = 0; lane < kWarpSize; ++lane) body(lane);
  } else {
    for (const int lane : EachLane{lanes}) body(lane);
  }
}

// Computes an instruction for all 32 lanes at once. A register is an array of 32 values, of 64 bits each if it is that
// wide and of 32 bits otherwise. `result` may be one of the sources.
using LaneKernel = void (*)(void* result, const void* a, const void* b, const void* c, const void* d);

}  // namespace ulpscope::ptx
