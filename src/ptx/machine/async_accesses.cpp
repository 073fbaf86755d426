#include "ptx/machine/async_accesses.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace ulpscope::ptx {

AsyncAccesses::AsyncAccesses(size_t bytes, const Ordering& order)
    : order_(order), chunks_((bytes + kChunk - 1) / kChunk) {}

void AsyncAccesses::start() {
  if (operations_.size() > 1) std::ranges::fill(chunks_, 0);
  histories_.resize(1);
  operations_.resize(1);
  completions_.resize(1);
}

void AsyncAccesses::open(CompletionId& completion) {
  if (completion != 0) return;
  completion = completions_.size();
  completions_.emplace_back();
}

void AsyncAccesses::chain(CompletionId earlier, CompletionId later) {
  if (earlier != 0) completions_[earlier].later = later;
}

void AsyncAccesses::complete(CompletionId completion, int thread) {
  if (completion == 0 || !is_active() || is_complete(completion, thread)) return;
  completions_[completion].waits.push_back({thread, order_.now()});
}

bool AsyncAccesses::is_complete(CompletionId completion, int thread) {
  std::vector<LaneMask>& known = completions_[completion].known;
  const size_t warp = thread / kWarpSize;
  if (warp < known.size() && has_lane(known[warp], thread % kWarpSize)) return true;
  for (CompletionId id = completion; id != 0; id = completions_[id].later) {
    const std::vector<Event>& waits = completions_[id].waits;
    const auto wait = std::ranges::find_if(waits, [&](Event one) { return order_.is_before(one, thread); });
    if (wait == waits.end()) continue;
    known.resize(std::max(known.size(), warp + 1));
    known[warp] |= order_.lanes_in_step(*wait, thread);
    return true;
  }
  return false;
}

LaneMask AsyncAccesses::find_doubtful_lanes(const SharedAccess& access) const {
  const size_t warp = access.stamp.warp();
  const auto is_known = [&](uint32_t index) {
    const std::vector<LaneMask>& known = completions_[operations_[index].completion].known;
    return warp < known.size() && known[warp] == kAllLanes;
  };
  LaneMask doubtful = 0;
  uint32_t safe = 0;
  for (const int lane : EachLane{access.lanes}) {
    const uint32_t history = history_of(access.offsets[lane]);
    if (history == safe) continue;
    if (std::ranges::all_of(histories_[history], is_known)) {
      safe = history;
    } else {
      doubtful |= lane_bit(lane);
    }
  }
  return doubtful;
}

void AsyncAccesses::add(const AsyncOperation& operation, uint32_t start, std::span<const uint32_t> offsets) {
  const uint32_t index = operations_.size();
  operations_.push_back(operation);
  const bool replaces = operation.use == Use::writes && operation.bytes == UINT16_MAX;
  // One thread's operations of one kind complete in order.
  const auto is_superseded = [&](uint32_t other) {
    const AsyncOperation& earlier = operations_[other];
    return earlier.thread == operation.thread && earlier.bytes == operation.bytes && earlier.use == operation.use &&
           earlier.instruction->execute == operation.instruction->execute;
  };
  // The histories that this operation has extended, each with what became of it.
  std::vector<std::pair<uint32_t, uint32_t>> extended;
  const auto extend = [&](uint32_t history) {
    const auto found = std::ranges::find(extended, history, &std::pair<uint32_t, uint32_t>::first);
    if (found != extended.end()) return *found;
    std::vector<uint32_t> longer = {index};
    std::ranges::remove_copy_if(histories_[history], std::back_inserter(longer), is_superseded);
    histories_.push_back(std::move(longer));
    return extended.emplace_back(history, histories_.size() - 1);
  };
  std::pair<uint32_t, uint32_t> last = {UINT32_MAX, 0};
  for (const uint32_t offset : offsets) {
    uint32_t& history = chunks_[(start + offset) / kChunk];
    if (const uint32_t kept = replaces ? 0 : history; kept != last.first) last = extend(kept);
    history = last.second;
  }
}

const AsyncOperation* AsyncAccesses::conflict(uint32_t offset, uint32_t size, Use use, int thread) {
  for (const uint32_t index : histories_[history_of(offset)]) {
    const AsyncOperation& other = operations_[index];
    const bool overlaps_unsafely =
        (use == Use::writes || other.use != use) && (other.bytes & bytes_in_chunk(offset, size)) != 0;
    if (overlaps_unsafely && !is_complete(other.completion, thread)) return &other;
  }
  return nullptr;
}

const AsyncOperation* AsyncAccesses::forgotten_copy() const {
  for (const AsyncOperation& operation : std::span(operations_).subspan(1)) {
    CompletionId id = operation.completion;
    while (id != 0 && completions_[id].waits.empty()) id = completions_[id].later;
    if (id == 0 && operation.instruction->on_warpgroup == nullptr) return &operation;
  }
  return nullptr;
}

}  // namespace ulpscope::ptx
