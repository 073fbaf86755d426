#include "ptx/machine/cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace ulpscope::ptx {
namespace {

// How many rounds a cluster may spin on memory before another has a turn.
constexpr int kRoundsInTurn = 64;
// A loop that tests a barrier may do other work and then end, so a wait is tried this often before it is given up.
constexpr int64_t kMostIdleRounds = 1 << 16;

size_t checked_bytes(const KernelLaunch& launch) {
  return launch.checks_faults ? shared_stride(launch) * volume(launch.shape.cluster) : 0;
}

}  // namespace

Cluster::Cluster(const KernelLaunch& launch, GlobalView& global, Hindsight* hindsight)
    : launch_(launch),
      global_(global),
      hindsight_(hindsight),
      size_(static_cast<int>(volume(launch.shape.cluster))),
      block_warps_(static_cast<int>(volume(launch.shape.block) + kWarpSize - 1) / kWarpSize),
      order_(checked_bytes(launch) > 0 ? size_ * block_warps_ : 0, launch.program.uses_async_proxy),
      races_(checked_bytes(launch), order_, launch.program),
      async_(launch.program.uses_async_proxy ? checked_bytes(launch) : 0, order_) {
  for (int rank = 0; rank < size_; ++rank) blocks_.emplace_back(*this, rank);
  if (size_ == 1) return;
  for (Block& block : blocks_) {
    for (Block& other : blocks_) block.memory().add_neighbour(other.memory(), &other == &block ? nullptr : &other);
  }
}

void Cluster::start(int64_t index) {
  index_ = index;
  races_.start();
  async_.start();
  origins_.clear();
  if (!mbarriers_.empty()) mbarriers_.clear();
  barrier_lanes_.clear();
  barrier_arrived_.clear();
  has_met_ = false;
  idle_rounds_ = 0;
  const auto& [grid, extents] = std::pair(launch_.shape.grid, launch_.shape.cluster);
  const Dim3 place = coordinates(index, {grid[0] / extents[0], grid[1] / extents[1], grid[2] / extents[2]});
  for (int rank = 0; rank < size_; ++rank) {
    const Dim3 within = coordinates(rank, extents);
    int64_t block = 0;
    for (int axis = 3; axis-- > 0;) block = block * grid[axis] + int64_t{place[axis]} * extents[axis] + within[axis];
    blocks_[rank].start(block);
  }
}

bool Cluster::run() {
  has_signalled_ = false;
  for (int spins = 0; spins < kRoundsInTurn;) {
    has_progressed_ = has_polled_ = false;
    bool is_spinning = false;
    for (Block& block : blocks_) {
      if (!block.has_finished()) is_spinning = block.run_round() || is_spinning;
    }
    if (std::ranges::all_of(blocks_, &Block::has_finished)) {
      finish();
      return true;
    }
    idle_rounds_ = has_progressed_ ? 0 : idle_rounds_ + 1;
    if (is_spinning && has_polled_) ++spins;
  }
  return false;
}

void Cluster::finish() {
  const AsyncOperation* copy = async_.forgotten_copy();
  if (copy == nullptr) return;
  warp(copy->thread / kWarpSize)
      .fault(FaultKind::race, *copy->instruction, copy->thread % kWarpSize,
             fmt::format("begins a copy that no thread waits for. It may still {} shared memory once that belongs to "
                         "another block.",
                         copy->use == Use::reads ? "read" : "write"));
}

KernelOutput Cluster::take_output() {
  KernelOutput all;
  for (Block& block : blocks_) block.give_output(all);
  return all;
}

int64_t Cluster::steps() const {
  int64_t steps = 0;
  for (const Block& block : blocks_) steps += block.steps();
  return steps;
}

std::string Cluster::thread_name(int id, const Block& here) {
  const Warp& own = warp(id / kWarpSize);
  const std::string name = launch_.shape.thread_name(own.thread(id % kWarpSize));
  return &own.block() == &here ? name : name + " of " + own.block().name();
}

Hindsight& Cluster::hindsight() {
  if (hindsight_ == nullptr) throw Restart();
  return *hindsight_;
}

int Cluster::deadlock_level() const {
  return static_cast<int>(std::clamp<int64_t>(idle_rounds_ - kMostIdleRounds, 0, 2));
}

void Cluster::arrive(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  barrier_lanes_.resize(static_cast<size_t>(size_) * block_warps_);
  BarrierLanes& own = barrier_lanes_[warp.id()];
  if ((own.owing & lanes) != 0) {
    warp.fault(FaultKind::barrier, instruction, first_lane(own.owing & lanes),
               "arrives at the cluster's barrier twice, with no wait between.");
  }
  own = {own.arrived | lanes, own.owing | lanes};
  order_.release(warp.id(), lanes, barrier_arrived_);
  warp.block().note_signal(warp, /*releases=*/true);
  note_progress();
}

bool Cluster::has_passed(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  barrier_lanes_.resize(static_cast<size_t>(size_) * block_warps_);
  BarrierLanes& own = barrier_lanes_[warp.id()];
  if ((lanes & ~own.owing) != 0) {
    warp.fault(FaultKind::barrier, instruction, first_lane(lanes & ~own.owing),
               "waits at the cluster's barrier, but has not arrived there.");
  }
  if ((own.arrived & lanes) != 0) {
    for (int id = 0; id < std::ssize(barrier_lanes_); ++id) {
      const LaneMask missing = this->warp(id).alive() & ~barrier_lanes_[id].arrived;
      if (missing == 0) continue;
      if (deadlock_level() < 2) return false;
      warp.fault(FaultKind::barrier, instruction, first_lane(lanes),
                 fmt::format("waits for ever at the cluster's barrier, where {} does not arrive.",
                             thread_name(id * kWarpSize + first_lane(missing), warp.block())));
    }
    for (BarrierLanes& each : barrier_lanes_) each.arrived = 0;
    for (const Block& block : blocks_) merge_into(barrier_arrived_, block.exited());
    barrier_completed_ = barrier_arrived_;
    has_met_ = true;
  }
  own.owing &= ~lanes;
  order_.acquire(warp.id(), lanes, lanes == warp.alive(), barrier_completed_);
  warp.block().note_synchronisation();
  note_progress();
  return true;
}

}  // namespace ulpscope::ptx
