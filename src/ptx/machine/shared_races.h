#pragma once

// What a race in shared memory leads to, whether a thread's own access or an asynchronous one has run into it.

#include <cstdint>
#include <span>
#include <string>

#include "ptx/machine/cluster.h"

namespace ulpscope::ptx {

// The later of the two accesses in a race.
struct SharedSite {
  Warp& warp;
  const Instruction& instruction;
  int lane;
  Use use;
  const Region& region;
  uint32_t offset;

  KernelFault race_with(const Race& race) const;
  KernelFault race_with(const AsyncOperation& operation) const;
  // Handles a race in which this access is the write. It raises the fault, unless the other access is a load whose
  // value may go unused.
  void overtake(const Race& race) const;
};

// An access through the asynchronous proxy.
struct AsyncRequest {
  const Instruction& instruction;
  // The access must be free of races for all these warps. It is begun by `lane` of the first.
  std::span<Warp> warps;
  int lane;
  const Region& region;
  // These are the offsets of its chunks within the region.
  std::span<const uint32_t> offsets;
  Use use;
  CompletionId completion;
  // The bytes accessed in each chunk, which are fewer than all only for a single access of a thread.
  uint32_t size = kChunk;
};

// Raises a fault if it is in a race, or reads a thread's write that no proxy fence has passed on to it.
void note_async_access(const AsyncRequest& request);

}  // namespace ulpscope::ptx
