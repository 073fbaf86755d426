#include "ptx/machine/async_accesses.h"

#include <algorithm>

namespace ulpscope::ptx {

AsyncAccesses::AsyncAccesses(size_t bytes, const Ordering& order)
    : order_(order), writers_((bytes + kChunk - 1) / kChunk), others_(writers_.size()) {}

void AsyncAccesses::start() {
  if (has_operations()) {
    std::ranges::fill(writers_, 0);
    for (std::vector<uint32_t>& others : others_) others.clear();
  }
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
    if (std::ranges::none_of(completions_[id].waits, [&](Event wait) { return order_.is_before(wait, thread); }))
      continue;
    known.resize(std::max(known.size(), warp + 1));
    known[warp] |= lane_bit(thread % kWarpSize);
    return true;
  }
  return false;
}

void AsyncAccesses::add(const AsyncOperation& operation, uint32_t start, std::span<const uint32_t> offsets) {
  const uint32_t index = operations_.size();
  operations_.push_back(operation);
  const bool replaces = operation.use == Use::writes && operation.bytes == UINT16_MAX;
  has_small_writes_ = has_small_writes_ || (operation.use != Use::reads && !replaces);
  // One thread's operations of one kind complete in order.
  const auto is_superseded = [&](uint32_t other) {
    const AsyncOperation& earlier = operations_[other];
    return earlier.thread == operation.thread && earlier.bytes == operation.bytes && earlier.use == operation.use &&
           earlier.instruction->execute == operation.instruction->execute;
  };
  for (const uint32_t offset : offsets) {
    std::vector<uint32_t>& others = others_[(start + offset) / kChunk];
    if (replaces) {
      writers_[(start + offset) / kChunk] = index;
      others.clear();
    } else {
      const auto own = std::ranges::find_if(others, is_superseded);
      (own == others.end() ? others.emplace_back() : *own) = index;
    }
  }
}

const AsyncOperation* AsyncAccesses::conflict(uint32_t offset, uint32_t size, Use use, int thread) {
  const auto is_in_the_way = [&](uint32_t index) {
    const AsyncOperation& other = operations_[index];
    return (use == Use::writes || other.use != use) && (other.bytes & bytes_in_chunk(offset, size)) != 0 &&
           !is_complete(other.completion, thread);
  };
  if (const uint32_t writer = writers_[offset / kChunk]; writer != 0 && is_in_the_way(writer))
    return &operations_[writer];
  if (use == Use::reads && !has_small_writes_) return nullptr;
  const std::vector<uint32_t>& others = others_[offset / kChunk];
  const auto found = std::ranges::find_if(others, is_in_the_way);
  return found == others.end() ? nullptr : &operations_[*found];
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
