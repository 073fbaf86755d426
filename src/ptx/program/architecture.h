#pragma once

// The GPU that a matrix unit stands for. The limits are those of the CUDA C++ Programming Guide's "Technical
// Specifications per Compute Capability", and the counts of multiprocessors are those of the named cards.

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "numeric/mma/units.h"

namespace ulpscope::ptx {

inline constexpr int kMostBlockThreads = 1024;
inline constexpr std::array<uint32_t, 3> kLargestBlock = {1024, 1024, 64};
inline constexpr std::array<uint32_t, 3> kLargestGrid = {INT32_MAX, 65535, 65535};
// Only ptxas knows how many registers a kernel has. Whoever asks is told a number that limits no launch.
inline constexpr int kAssumedRegisters = 32;
// A kernel must ask for more dynamic shared memory than this, and cannot have more static shared memory.
inline constexpr int kDefaultSharedBytes = 48 << 10;

struct Architecture {
  // The name of the matrix unit that runs its mma.sync.
  std::string_view name;
  std::string_view card;
  // The compute capability, such as 90 for 9.0.
  int capability;
  // The target that nvcc compiles for.
  std::string_view target;
  int block_shared_bytes;
  int multiprocessor_shared_bytes;
  int multiprocessor_threads;
  int multiprocessors;

  bool has_clusters() const { return capability >= 90; }
  std::string device_name() const { return "ulpscope's interpreter of the NVIDIA " + std::string(card); }
  const MatrixUnit& unit() const { return parse_unit(name); }

  // How many blocks a multiprocessor holds at once. A GPU allows more than 8 small ones, but so many would be slow
  // here.
  int occupancy(int64_t threads, int64_t shared_bytes) const {
    return static_cast<int>(std::min<int64_t>({8, multiprocessor_threads / std::max<int64_t>(threads, 1),
                                               multiprocessor_shared_bytes / std::max<int64_t>(shared_bytes, 1)}));
  }
};

// Returns the architecture of a unit. That is Hopper for a null unit, and for one that is not NVIDIA's.
const Architecture& architecture_of(const MatrixUnit* unit);
// Throws for a unit that no architecture has.
const MatrixUnit& parse_nvidia_unit(std::string_view name);
// Returns the architecture that a module is compiled for. `target` is 80 for sm_80.
const Architecture& architecture_of_target(int target);

}  // namespace ulpscope::ptx
