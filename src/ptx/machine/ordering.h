#pragma once

// The happens-before relation of the events in one cluster. Threads and warps are numbered through all its blocks.
//
// Time is a counter that each synchronisation advances. An event comes before what another thread does now if it is
// older than the last barrier of all threads, or than the last meeting of the warp that they are both in; or else if
// that thread's vector clock says so. Only the rarer ways to synchronise need such clocks: parts of a warp, barriers
// for some warps, mbarriers, flags and locks.

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "ptx/program/lanes.h"

namespace ulpscope::ptx {

// For each thread, the time before which its events are known to have happened. If proxy fences are followed, a second
// half has the time before which its writes are known to have passed one.
using VectorClock = std::vector<uint32_t>;

void merge_into(VectorClock& clock, const VectorClock& other);

struct Event {
  int thread = 0;
  uint32_t time = 0;
};

class Ordering {
 public:
  // If `warps` is 0, nothing is tracked.
  Ordering(int warps, bool follows_proxy_fences);

  bool is_active() const { return threads_ > 0; }
  uint32_t now() const { return now_; }
  uint32_t last_barrier() const { return all_met_; }

  void start(bool resets_time);
  // Records a barrier of all threads.
  void barrier();
  // Records that some lanes of a warp synchronise. `is_whole` says that they are all the lanes that have not exited.
  void meet(int warp, LaneMask lanes, bool is_whole) {
    if (!is_active()) return;
    if (is_whole && warps_[warp].has_one_clock) {
      warps_[warp].met = ++now_;
    } else {
      acquire(warp, lanes, is_whole, {});
    }
  }
  // Adds what the lanes have done and know of to `clock`.
  void release(int warp, LaneMask lanes, VectorClock& clock);
  // The lanes meet, and learn what `clock` holds.
  void acquire(int warp, LaneMask lanes, bool is_whole, VectorClock clock);
  // These release and acquire through a flag or a lock at some place in any memory.
  void release_at(const std::byte* place, int warp, LaneMask lanes);
  void acquire_at(const std::byte* place, int warp, LaneMask lanes);

  // Whether the event comes before what `thread` does now.
  bool is_before(Event event, int thread) const {
    if (event.time < all_met_ || event.thread == thread) return true;
    if (event.thread / kWarpSize == thread / kWarpSize && event.time < warps_[thread / kWarpSize].met) return true;
    const VectorClock* clock = clock_of(thread);
    return clock != nullptr && event.time < (*clock)[event.thread];
  }

  // Takes an event that comes before what `thread` does now. Returns lanes of the thread's warp for which the same is
  // known to hold, the thread's own among them.
  LaneMask lanes_in_step(Event event, int thread) const {
    const WarpState& warp = warps_[thread / kWarpSize];
    const bool is_own = event.thread / kWarpSize == thread / kWarpSize;
    const bool is_for_all = event.time < all_met_ || (is_own ? event.time < warp.met : warp.has_one_clock);
    return is_for_all ? kAllLanes : lane_bit(thread % kWarpSize);
  }

  // Records a fence.proxy.async. It covers every write that comes before it, whichever thread made that.
  void fence_proxy(int warp, LaneMask lanes, bool is_whole);
  bool is_fenced_for_all(Event write) const { return write.time < fenced_[write.thread]; }
  // Whether such a fence lies between the write and what `thread` does now.
  bool is_fenced(Event write, int thread) const {
    const VectorClock* clock = clock_of(thread);
    return is_fenced_for_all(write) || (clock != nullptr && write.time < (*clock)[threads_ + write.thread]);
  }

 private:
  struct WarpState {
    uint32_t met = 0;
    bool has_one_clock = true;
  };

  const VectorClock* clock_of(int thread) const { return clocks_.empty() ? nullptr : clocks_[thread].get(); }
  void give(int warp, LaneMask lanes, bool is_whole, VectorClock clock);

  int threads_;
  uint32_t now_ = 0;
  uint32_t all_met_ = 0;
  std::vector<WarpState> warps_;
  // The vector clock of each thread, or empty if no thread has one.
  std::vector<std::shared_ptr<const VectorClock>> clocks_;
  std::map<const std::byte*, VectorClock> flags_;
  // The second half of a clock that all threads have. It is empty unless proxy fences are followed.
  std::vector<uint32_t> fenced_;
};

}  // namespace ulpscope::ptx
