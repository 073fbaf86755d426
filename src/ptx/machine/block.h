#pragma once

// One block of threads: its warps, its memory and its barriers. An object is reused for one block after another.

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ptx/machine/kernel_launch.h"
#include "ptx/machine/races.h"
#include "ptx/machine/warp.h"
#include "ptx/machine/warpgroup.h"

namespace ulpscope::ptx {

class Cluster;

class Block {
 public:
  Block(Cluster& cluster, int rank);

  void start(int64_t index);
  // Gives each warp that can run a turn. Returns whether one of them is spinning.
  bool run_round();
  bool has_finished() const { return alive_ == 0; }
  // Moves the warps' output to `all`, in the order of the warps.
  void give_output(KernelOutput& all);

  Cluster& cluster() const { return cluster_; }
  const KernelLaunch& launch() const { return launch_; }
  const Program& program() const { return launch_.program; }
  int64_t index() const { return index_; }
  int rank() const { return rank_; }
  int threads() const { return threads_; }
  ThreadPlace place_of(int thread) const;
  std::string name() const { return launch_.shape.block_name(index_); }
  std::string thread_name(int thread) const { return launch_.shape.thread_name(thread); }

  Warp& warp(int index) { return warps_[index]; }
  const Warp& warp(int index) const { return warps_[index]; }
  BlockMemory& memory() { return memory_; }
  KernelOutput& output(const Warp& warp) { return outputs_[warp.index()]; }
  bool has_copied() const { return has_copied_; }
  void note_copy() { has_copied_ = true; }

  Turn turn_of(const Warp& warp) const { return {index_, phase_, warp.index()}; }
  // Records that some threads have been ordered after others, so accesses before and after this call are not known to
  // be concurrent.
  void begin_phase() { ++phase_; }
  // Whether a thread has used a fence, or the value of an atomic or volatile access. From then on the block may know
  // that another has finished with some global memory.
  bool has_synchronised() const { return has_synchronised_; }
  void note_synchronisation() { has_synchronised_ = true; }
  // These functions record which of the block's writes are published to other blocks; see signals.h.
  void note_plain_write(const Warp& warp) { publisher_.note_write(phase_, warp.index()); }
  void note_fence(const Warp& warp) { publisher_.note_fence(phase_, warp.index()); }
  void note_signal(const Warp& warp, bool releases);
  uint32_t signal_count(const Warp& warp) const { return publisher_.count(warp.index()); }

  // Records that a thread of another block accesses this block's shared memory, which must exist at that time on any
  // GPU.
  void note_visit(const Warp& visitor, const Instruction& instruction, int lane);
  // The merged vector clock of the warps that have exited. It is kept only in a cluster of several blocks.
  const VectorClock& exited() const { return exited_; }

  int64_t steps() const { return steps_; }
  void spend_steps(int64_t count, const Instruction& instruction, int thread) {
    steps_ += count;
    if (steps_ > next_look_) look_at_steps(instruction, thread);
  }

 private:
  struct Barrier {
    // The number of warps that have arrived, and a bit for each warp that waits.
    uint32_t arrivals = 0;
    uint32_t waiting = 0;
    // The number of threads expected, or 0 for all that have not exited.
    uint32_t expected = 0;
    uint32_t votes = 0;
    uint32_t true_votes = 0;
    VectorClock clock;
  };

  struct Visit {
    const Warp* warp;
    const Instruction* instruction;
    int lane;
    uint32_t time;
  };

  void run_warp(Warp& warp);
  void retire(const Warp& warp);
  bool arrive(Warp& warp);
  bool arrive_in_warpgroup(const Warp& warp, const Instruction& instruction);
  bool try_to_complete(Barrier& barrier);
  [[noreturn]] void report_deadlock() const;
  [[noreturn]] void report_visit(const Visit& visit, std::string_view state) const;
  void look_at_steps(const Instruction& instruction, int thread);

  Cluster& cluster_;
  const KernelLaunch& launch_;
  int rank_;
  int threads_;
  int64_t index_ = 0;
  int64_t steps_ = 0;
  int64_t next_look_ = 0;
  uint32_t phase_ = 0;
  bool has_synchronised_ = false;
  bool has_copied_ = false;
  // This is null unless the kernel orders memory.
  BlockSignals* signals_ = nullptr;
  Publisher publisher_;
  BlockMemory memory_;
  std::vector<Warp> warps_;
  std::vector<Warpgroup> warpgroups_;
  std::vector<KernelOutput> outputs_;
  // A bit for each warp that has not finished, and for each that is held by a barrier.
  uint32_t alive_ = 0;
  uint32_t held_ = 0;
  std::array<Barrier, 16> barriers_;
  VectorClock exited_;
  // The last visit of each warp of another block, keyed by the warp's id.
  std::map<int, Visit> visits_;
};

}  // namespace ulpscope::ptx
