#pragma once

// Blocks that run together and can reach each other's shared memory. Without clusters, each block is one by itself. An
// object is reused for one cluster after another.

#include <cstdint>
#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "ptx/machine/async_accesses.h"
#include "ptx/machine/block.h"

namespace ulpscope::ptx {

// What is kept of an mbarrier besides its 8 bytes.
struct MbarrierHistory {
  // The clock that all arrivals so far have released, and that clock as it was when the last phase completed.
  VectorClock arrived;
  VectorClock completed;
  // The copies that count towards the current phase, and those of the last complete phase that had any.
  CompletionId open_copies = 0;
  CompletionId completed_copies = 0;
};

class Cluster {
 public:
  // `hindsight` is null while clusters run in parallel.
  Cluster(const KernelLaunch& launch, GlobalView& global, Hindsight* hindsight);

  void start(int64_t index);
  // Runs the cluster, and returns whether it has finished. If not, it has waited long for memory to change, and another
  // cluster should have a turn.
  bool run();
  // Returns the output in the order of the blocks and their warps.
  KernelOutput take_output();
  int64_t steps() const;

  const KernelLaunch& launch() const { return launch_; }
  int64_t index() const { return index_; }
  int size() const { return size_; }
  Block& block(int rank) { return blocks_[rank]; }
  // Finds a warp by its id within the cluster.
  Warp& warp(int id) { return blocks_[id / block_warps_].warp(id % block_warps_); }
  // Returns a name such as "thread (1, 0, 0)", with the thread's block unless that is `here`.
  std::string thread_name(int id, const Block& here);

  GlobalView& global() { return global_; }
  // Throws a Restart while clusters run in parallel.
  Hindsight& hindsight();
  const Hindsight* hindsight_if_in_order() const { return hindsight_; }
  Ordering& order() { return order_; }
  RaceDetector& races() { return races_; }
  AsyncAccesses& async() { return async_; }
  MarkOrigins& origins() { return origins_; }
  // Finds an mbarrier's history by its offset among the cluster's shared memories.
  MbarrierHistory& mbarrier(uint32_t offset) { return mbarriers_[offset]; }

  // These functions implement barrier.cluster. The lanes may go on once `has_passed` is true.
  void arrive(Warp& warp, const Instruction& instruction, LaneMask lanes);
  bool has_passed(Warp& warp, const Instruction& instruction, LaneMask lanes);
  bool has_met() const { return has_met_; }

  // Records that a thread has done something that others may be waiting for.
  void note_progress() { has_progressed_ = true; }
  // Records that a thread has polled memory that another cluster may change, or has slept.
  void note_poll() { has_polled_ = true; }
  // Returns 0 while the threads may still make progress. After very many idle rounds it returns 1 for one round, in
  // which the likeliest causes of a deadlock are reported, and then 2.
  int deadlock_level() const;
  // Whether, in its last turn, it changed memory by an atomic or volatile access.
  bool has_signalled() const { return has_signalled_; }
  void note_signal() { has_signalled_ = has_progressed_ = true; }

 private:
  // A bit for each lane of a warp.
  struct BarrierLanes {
    // These lanes have arrived since the barrier last completed.
    LaneMask arrived = 0;
    // These lanes have arrived, and have yet to wait.
    LaneMask owing = 0;
  };

  void finish();

  const KernelLaunch& launch_;
  GlobalView& global_;
  Hindsight* hindsight_;
  int size_;
  int block_warps_;
  int64_t index_ = 0;
  Ordering order_;
  RaceDetector races_;
  AsyncAccesses async_;
  MarkOrigins origins_;
  std::unordered_map<uint32_t, MbarrierHistory> mbarriers_;
  std::deque<Block> blocks_;

  std::vector<BarrierLanes> barrier_lanes_;
  VectorClock barrier_arrived_;
  VectorClock barrier_completed_;
  bool has_met_ = false;

  int64_t idle_rounds_ = 0;
  bool has_progressed_ = false;
  bool has_polled_ = false;
  bool has_signalled_ = false;
};

}  // namespace ulpscope::ptx
