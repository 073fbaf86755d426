#pragma once

// The accesses of wgmma and bulk copies to a cluster's shared memory. Their bytes move at once, but they count as in
// flight for each thread until a wait for them comes before what that thread does. No barrier ends one.

#include <cstdint>
#include <span>
#include <vector>

#include "ptx/machine/races.h"
#include "ptx/program/instruction.h"

namespace ulpscope::ptx {

// What threads wait for: a group of operations, or a phase of an mbarrier. 0 is none.
using CompletionId = uint32_t;

struct AsyncOperation {
  const Instruction* instruction = nullptr;
  // The thread that began the operation.
  int thread = 0;
  CompletionId completion = 0;
  Use use = Use::reads;
  // The bytes that the operation accesses in each chunk.
  ByteMask bytes = UINT16_MAX;
};

class AsyncAccesses {
 public:
  // If `bytes` is 0, nothing is tracked.
  AsyncAccesses(size_t bytes, const Ordering& order);

  bool is_active() const { return !chunks_.empty(); }
  bool has_operations() const { return operations_.size() > 1; }
  void start();

  // Gives `completion` a value if it has none.
  void open(CompletionId& completion);
  // A wait for `later` is from now on one for `earlier` too.
  void chain(CompletionId earlier, CompletionId later);
  // Records that the thread has waited for `completion`.
  void complete(CompletionId completion, int thread);

  // Enters an operation on the chunks at these offsets from `start`.
  void add(const AsyncOperation& operation, uint32_t start, std::span<const uint32_t> offsets);
  // Chunks that have the same number here have met the same operations. It is 0 for none.
  uint32_t history_of(uint32_t offset) const { return chunks_[offset / kChunk]; }
  // Returns an operation on those bytes that is in flight for `thread`, or null. Two reads, or two updates, are no
  // conflict.
  const AsyncOperation* conflict(uint32_t offset, uint32_t size, Use use, int thread);
  // Returns the lanes of an access that touch a chunk with an operation not yet found complete for their whole warp.
  LaneMask doubtful_lanes(const SharedAccess& access) const {
    return has_operations() ? find_doubtful_lanes(access) : 0;
  }
  // Returns a bulk copy that no thread has waited for, or null.
  const AsyncOperation* forgotten_copy() const;

 private:
  struct Completion {
    std::vector<Event> waits;
    CompletionId later = 0;
    // For each warp, the lanes for which it has been found complete.
    std::vector<LaneMask> known;
  };

  LaneMask find_doubtful_lanes(const SharedAccess& access) const;
  bool is_complete(CompletionId completion, int thread);

  const Ordering& order_;
  // Index 0 of each of these two vectors stands for none.
  std::vector<AsyncOperation> operations_;
  std::vector<Completion> completions_;
  // A history lists the indices of the last operation that replaced all of a chunk, and of the others since then.
  // Neighbouring chunks share a history.
  std::vector<std::vector<uint32_t>> histories_;
  std::vector<uint32_t> chunks_;
};

}  // namespace ulpscope::ptx
