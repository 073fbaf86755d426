#pragma once

// What one launch of a kernel is given, and what it leaves behind outside memory.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ptx/machine/captures.h"
#include "ptx/machine/hindsight.h"
#include "ptx/machine/memory.h"
#include "ptx/machine/special_registers.h"

namespace ulpscope::ptx {

inline constexpr int64_t kDefaultStepLimit = 100'000'000;

struct LaunchShape {
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  // The extents of a cluster, in blocks. They divide those of the grid.
  Dim3 cluster = {1, 1, 1};
  uint32_t dynamic_shared = 0;
  // If false, the blocks have no workspace for a barrier across the grid.
  bool is_cooperative = true;

  int64_t clusters() const { return volume(grid) / volume(cluster); }
  // These return names such as "block (0, 0, 0)" and "thread (1, 0, 0)".
  std::string block_name(int64_t index) const;
  std::string thread_name(int thread) const;
};

struct KernelLaunch {
  const Program& program;
  const GlobalMemory& global;
  // The bytes of the parameters, laid out as Program::variables says.
  std::vector<std::byte> parameters;
  GivenConstants constants;
  LaunchShape shape;
  // How many blocks the GPU holds at once. No kernel can count on more.
  int64_t resident_blocks = 1;
  // How many instructions the warps of one block may execute in total.
  int64_t step_limit = kDefaultStepLimit;
  // If false, neither races nor reads of unwritten memory are looked for.
  bool checks_faults = true;
  bool captures_mma = false;
  // Triton lets all threads that hold one element of a tensor store it to shared memory with one instruction. Fused
  // multiply-adds can make their copies of a sum differ in the last place, and any of them will do.
  bool stores_replicas = false;
  std::optional<GlobalByte> watched;
};

struct KernelOutput {
  std::string printed;
  MmaCaptureSet captures;
  int64_t steps = 0;
  // The accesses to KernelLaunch::watched.
  std::vector<AccessRecord> watched_accesses;

  // Appends to `printed`. Text beyond the first megabyte is dropped, as from a driver's buffer.
  void print(std::string_view text);
  void take_from(KernelOutput& later);
};

}  // namespace ulpscope::ptx
