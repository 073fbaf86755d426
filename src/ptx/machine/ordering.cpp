#include "ptx/machine/ordering.h"

#include <algorithm>
#include <utility>

#include "ptx/simd/lane_tools.h"

namespace ulpscope::ptx {

void merge_into(VectorClock& clock, const VectorClock& other) {
  clock.resize(std::max(clock.size(), other.size()));
  lane_tools().raise(clock.data(), other.data(), other.size());
}

Ordering::Ordering(int warps, bool follows_proxy_fences)
    : threads_(warps * kWarpSize), warps_(warps), fenced_(follows_proxy_fences ? threads_ : 0) {}

void Ordering::start(bool resets_time) {
  if (resets_time) {
    now_ = 0;
    std::ranges::fill(warps_, WarpState());
  }
  barrier();
  std::ranges::fill(fenced_, now_);
}

void Ordering::barrier() {
  all_met_ = ++now_;
  flags_.clear();
  if (clocks_.empty()) return;
  const VectorClock* merged = nullptr;
  for (size_t thread = 0; thread < fenced_.size(); ++thread) {
    const VectorClock* clock = clocks_[thread].get();
    if (clock == nullptr || std::exchange(merged, clock) == clock) continue;
    lane_tools().raise(fenced_.data(), clock->data() + threads_, threads_);
  }
  clocks_.clear();
  for (WarpState& warp : warps_) warp.has_one_clock = true;
}

void Ordering::release(int warp, LaneMask lanes, VectorClock& clock) {
  if (!is_active()) return;
  clock.resize(threads_ + fenced_.size());
  ++now_;
  const VectorClock* merged = nullptr;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int thread = warp * kWarpSize + lane;
    clock[thread] = std::max(clock[thread], has_lane(lanes, lane) ? now_ : warps_[warp].met);
    const VectorClock* own = has_lane(lanes, lane) ? clock_of(thread) : nullptr;
    if (own != nullptr && std::exchange(merged, own) != own) merge_into(clock, *own);
  }
}

void Ordering::give(int warp, LaneMask lanes, bool is_whole, VectorClock clock) {
  const auto common = std::make_shared<const VectorClock>(std::move(clock));
  clocks_.resize(threads_);
  for (const int lane : EachLane{lanes}) clocks_[warp * kWarpSize + lane] = common;
  warps_[warp].has_one_clock = is_whole;
}

void Ordering::acquire(int warp, LaneMask lanes, bool is_whole, VectorClock clock) {
  if (!is_active()) return;
  release(warp, lanes, clock);
  give(warp, lanes, is_whole, std::move(clock));
}

void Ordering::release_at(const std::byte* place, int warp, LaneMask lanes) {
  if (is_active()) release(warp, lanes, flags_[place]);
}

void Ordering::acquire_at(const std::byte* place, int warp, LaneMask lanes) {
  const auto found = flags_.find(place);
  if (found != flags_.end()) acquire(warp, lanes, false, found->second);
}

void Ordering::fence_proxy(int warp, LaneMask lanes, bool is_whole) {
  if (fenced_.empty()) return;
  VectorClock clock;
  release(warp, lanes, clock);
  for (int thread = 0; thread < threads_; ++thread) clock[threads_ + thread] = std::max(clock[thread], all_met_);
  give(warp, lanes, is_whole, std::move(clock));
}

}  // namespace ulpscope::ptx
