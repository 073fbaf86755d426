#pragma once

// One block of threads: its warps, its memory and its barriers. An object serves for one block after another.

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "ptx/machine/captures.h"
#include "ptx/machine/memory.h"
#include "ptx/machine/races.h"
#include "ptx/machine/special_registers.h"
#include "ptx/machine/unwritten.h"
#include "ptx/machine/warp.h"

namespace ulpscope::ptx {

inline constexpr int64_t kDefaultStepLimit = 100'000'000;

struct KernelLaunch {
  const Program& program;
  GlobalMemory global;
  // Laid out as Program::variables says.
  std::vector<std::byte> parameters;
  GivenConstants constants;
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  uint32_t dynamic_shared = 0;
  // Instructions of all the warps of one block.
  int64_t step_limit = kDefaultStepLimit;
  // If not, neither races nor reads of unwritten memory are looked for.
  bool checks_faults = true;
  bool captures_mma = false;
};

// What blocks leave behind outside memory.
struct KernelOutput {
  std::string printed;
  MmaCaptureSet captures;
  int64_t steps = 0;

  // What is beyond the first megabyte is dropped, as from a driver's buffer.
  void print(std::string_view text);
  void take_from(KernelOutput& later);
};

// Thrown to have memory put back, and the grid run again with more care.
struct Restart {
  enum class Reason : uint8_t {
    order_matters,     // Blocks run in parallel, and one has done something whose result depends on their order.
    unexpected_write,  // To `allocation`, which has not changed yet.
    race,              // At `byte` of `allocation`, which is not being watched.
  };

  Reason reason = Reason::order_matters;
  Allocation* allocation = nullptr;
  uint64_t byte = 0;
};

class Block {
 public:
  Block(const KernelLaunch& launch, Footprints& footprints, bool is_parallel);

  void start(int64_t index);
  // Whether it has finished. If not, it has waited long for memory to change, and another block should have a turn.
  bool run();
  // In the order of the warps.
  KernelOutput take_output();

  const KernelLaunch& launch() const { return launch_; }
  const Program& program() const { return launch_.program; }
  int64_t index() const { return index_; }
  bool is_parallel() const { return is_parallel_; }
  int threads() const { return threads_; }
  ThreadPlace place_of(int thread) const;
  std::string name() const;
  std::string thread_name(int thread) const;

  const Warp& warp(int index) const { return warps_[index]; }
  BlockMemory& memory() { return memory_; }
  RaceDetector& races() { return races_; }
  Origins& origins() { return origins_; }
  KernelOutput& output(const Warp& warp) { return outputs_[warp.index()]; }
  bool has_copied() const { return has_copied_; }
  void note_copy() { has_copied_ = true; }
  // Whether, in its last turn, it changed memory by an atomic or volatile access.
  bool has_signalled() const { return has_signalled_; }
  void note_signal() { has_signalled_ = true; }
  Turn turn_of(const Warp& warp) const { return {index_, phase_, warp.index()}; }
  // Whether a thread has used a fence, or the value of an atomic or volatile access. From then on the block may know
  // that another has finished with some global memory, and if the program orders memory is not suspected of races
  // there.
  bool has_synchronised() const { return has_synchronised_; }
  void note_synchronisation() { has_synchronised_ = true; }

  int64_t steps() const { return steps_; }
  void spend_steps(int64_t count, const Instruction& instruction, int thread) {
    steps_ += count;
    if (steps_ > next_look_) look_at_steps(instruction, thread);
  }

 private:
  struct Barrier {
    // Warps, and a bit for each that waits.
    uint32_t arrivals = 0;
    uint32_t waiting = 0;
    // Threads, or 0 for all that have not exited.
    uint32_t expected = 0;
    uint32_t votes = 0;
    uint32_t true_votes = 0;
    VectorClock clock;
  };

  void run_warp(Warp& warp);
  bool arrive(Warp& warp);
  bool try_to_complete(Barrier& barrier);
  [[noreturn]] void report_deadlock() const;
  void look_at_steps(const Instruction& instruction, int thread);

  const KernelLaunch& launch_;
  bool is_parallel_;
  int threads_;
  int64_t index_ = 0;
  int64_t steps_ = 0;
  int64_t next_look_ = 0;
  uint32_t phase_ = 0;
  bool has_synchronised_ = false;
  bool has_copied_ = false;
  bool has_signalled_ = false;
  BlockMemory memory_;
  RaceDetector races_;
  Origins origins_;
  std::vector<Warp> warps_;
  std::vector<KernelOutput> outputs_;
  // A bit for each warp that has not finished, and for each that is held by a barrier.
  uint32_t alive_ = 0;
  uint32_t held_ = 0;
  std::array<Barrier, 16> barriers_;
};

}  // namespace ulpscope::ptx
