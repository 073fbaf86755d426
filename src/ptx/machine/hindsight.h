#pragma once

// A grid runs fast by keeping little track of who did what. Where that turns out to matter, memory is put back and the
// grid runs again, in order and therefore exactly as before, with what the earlier runs have found.
//
// A load in a race is no fault until its value is used. If the other thread's write came first here, the load marks its
// result (unwritten.h). If the write comes later, it makes the load a suspect, which the next run marks.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "ptx/machine/footprint.h"
#include "ptx/program/instruction.h"

namespace ulpscope::ptx {

struct Allocation;

// Thrown to have the grid run again.
struct Restart {
  enum class Reason : uint8_t {
    order_matters,     // Blocks run in parallel, and one has done something whose result depends on their order.
    unexpected_write,  // To `allocation`, which has not changed yet.
    race,              // At `byte` of `allocation`, which is not being watched.
    suspects,          // There are enough new ones to try.
  };

  Reason reason = Reason::order_matters;
  Allocation* allocation = nullptr;
  uint64_t byte = 0;
};

struct GlobalByte {
  const Allocation* allocation;
  uint64_t offset;

  auto operator<=>(const GlobalByte&) const = default;
};

// One access to global memory, recorded so that a message can name its thread and line.
struct AccessRecord {
  Turn turn;
  int thread = 0;
  const Instruction* instruction = nullptr;
  bool writes = false;
  bool is_plain = true;
};

// A bit for each byte of an aligned run of 16.
using ByteMask = uint16_t;

struct Hindsight {
  struct LaterWrite {
    ByteMask bytes = 0;
    AccessRecord writer;
    // Whether this run has reached the write. The footprint then judges the reads that follow.
    bool has_happened = false;
  };

  struct SuspectLoad {
    ByteMask bytes = 0;
    // The message of the fault, should the loaded value be used.
    std::string race_message;
  };

  std::optional<GlobalByte> watched;
  std::vector<AccessRecord> watched_accesses;
  // The writes that race with earlier reads, keyed by the start of their 16-byte chunk.
  std::multimap<GlobalByte, LaterWrite> later_writes;
  // The suspect loads from shared memory, keyed by the index of the cluster, the bits of the load's Stamp, and the
  // 16-byte chunk.
  std::map<std::tuple<int64_t, uint64_t, uint32_t>, SuspectLoad> shared_loads;

  // A true race shows at its first few suspects, so a run stops once it has found this many.
  int64_t patience = 256;
  int64_t new_suspects = 0;
  // This becomes false after many runs. The value of a load in a race is then assumed to be used.
  bool takes_suspects = true;

  void count_suspect() {
    if (++new_suspects > patience) throw Restart{Restart::Reason::suspects};
  }
};

}  // namespace ulpscope::ptx
