#include "ptx/machine/block.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/interrupt.h"
#include "ptx/machine/barrier.h"
#include "ptx/machine/cluster.h"

namespace ulpscope::ptx {
namespace {

constexpr int64_t kStepsBetweenStoppingPoints = 1 << 16;
constexpr std::string_view kMayHaveExited = "may have exited. No barrier keeps it alive until then";

bool waits_for(const Warp& warp, Path::Wait wait) { return std::ranges::count(warp.paths(), wait, &Path::wait) > 0; }

}  // namespace

Block::Block(Cluster& cluster, int rank)
    : cluster_(cluster),
      launch_(cluster.launch()),
      rank_(rank),
      threads_(static_cast<int>(volume(launch_.shape.block))),
      memory_(launch_, cluster.global(), rank),
      outputs_((threads_ + kWarpSize - 1) / kWarpSize) {
  const int count = static_cast<int>(outputs_.size());
  warps_.reserve(count);
  for (int index = 0; index < count; ++index) warps_.emplace_back(*this, index, rank * count + index);
  for (int first = 0; program().uses_async_proxy && first + kWarpgroupWarps <= count; first += kWarpgroupWarps)
    warpgroups_.emplace_back(std::span(warps_).subspan(first).first<kWarpgroupWarps>());
}

ThreadPlace Block::place_of(int thread) const {
  const LaunchShape& shape = launch_.shape;
  return {.grid = shape.grid,
          .block = shape.block,
          .cluster = shape.cluster,
          .block_index = coordinates(index_, shape.grid),
          .thread = thread,
          .static_shared = static_cast<uint32_t>(program().shared_bytes),
          .dynamic_shared = shape.dynamic_shared,
          .grid_workspace = shape.is_cooperative ? kGridWorkspace : 0};
}

void Block::start(int64_t index) {
  index_ = index;
  steps_ = next_look_ = phase_ = 0;
  has_synchronised_ = false;
  publisher_ = {};
  alive_ = ones(static_cast<int>(warps_.size()));
  held_ = 0;
  barriers_ = {};
  exited_.clear();
  visits_.clear();
  if (program().orders_memory) (signals_ = &cluster_.global().signals()[index])->is_running = true;
  memory_.start_block();
  for (Warp& warp : warps_) warp.start();
  for (Warpgroup& group : warpgroups_) group.start();
}

void Block::note_signal(const Warp& warp, bool releases) {
  if (signals_ == nullptr) return;
  if (releases) note_fence(warp);
  publisher_.signal(phase_, warp.index(), *signals_);
}

void Block::note_visit(const Warp& visitor, const Instruction& instruction, int lane) {
  if (!launch_.checks_faults || instruction.waives(FaultKind::race)) return;
  const Visit visit = {&visitor, &instruction, lane, cluster_.order().now()};
  if (!cluster_.has_met()) report_visit(visit, "may not have started. No barrier of the cluster comes before this");
  if (has_finished()) report_visit(visit, kMayHaveExited);
  visits_.insert_or_assign(visitor.id(), visit);
}

void Block::report_visit(const Visit& visit, std::string_view state) const {
  visit.warp->fault(FaultKind::race, *visit.instruction, visit.lane,
                    fmt::format("accesses the shared memory of {}, which {}.", name(), state));
}

void Block::retire(const Warp& warp) {
  alive_ &= ~lane_bit(warp.index());
  if (cluster_.size() > 1) cluster_.order().release(warp.id(), kAllLanes, exited_);
  if (!has_finished()) return;
  for (const auto& [id, visit] : visits_) {
    if (visit.time >= exited_[visit.warp->thread_id(visit.lane)]) report_visit(visit, kMayHaveExited);
  }
  if (signals_ == nullptr) return;
  signals_->is_running = false;
  if (std::exchange(signals_, nullptr)->last_warps == 0) cluster_.global().signals().erase(index_);
}

// Without a barrier, an early warp reads what a later one has yet to write. That is a race, and only the later warp
// can show it, so the others get their turn before the read is blamed.
void Block::run_warp(Warp& warp) {
  try {
    warp.run();
  } catch (const KernelFault& fault) {
    if (fault.kind() != fault_word(FaultKind::unwritten_read)) throw;
    for (const int other : EachLane{alive_ & ~held_ & ~lane_bit(warp.index())}) {
      try {
        warps_[other].run();
      } catch (const KernelFault& later) {
        if (later.kind() == fault_word(FaultKind::race)) throw;
      }
    }
    throw;
  }
}

bool Block::run_round() {
  bool has_moved = false;
  bool is_spinning = false;
  for (const int index : EachLane{alive_ & ~held_}) {
    Warp& warp = warps_[index];
    run_warp(warp);
    if (warp.alive() == 0) retire(warp);
    has_moved = warp.alive() == 0 || arrive(warp) || has_moved;
    is_spinning = is_spinning || waits_for(warp, Path::Wait::turn);
  }
  // Warps that exit can complete a barrier too.
  for (Barrier& barrier : barriers_) has_moved = try_to_complete(barrier) || has_moved;
  if (!has_moved && !is_spinning) report_deadlock();
  if (has_moved) cluster_.note_progress();
  return is_spinning;
}

void Block::give_output(KernelOutput& all) {
  all.steps += steps_;
  for (KernelOutput& output : outputs_) {
    if (!output.printed.empty() || !output.captures.empty()) all.take_from(output);
  }
}

// The meeting of the four warps orders no access to memory. See Warpgroup::Group for what does.
bool Block::arrive_in_warpgroup(const Warp& warp, const Instruction& instruction) {
  const size_t group = warp.index() / kWarpgroupWarps;
  if (warp.paths()[0].lanes != kAllLanes || group >= warpgroups_.size()) {
    warp.fault(FaultKind::barrier, instruction, first_lane(warp.paths()[0].lanes),
               fmt::format("executes {}, which takes all 128 threads of a warpgroup.", instruction.statement->opcode));
  }
  held_ |= lane_bit(warp.index());
  const auto is_here = [&](const Warp& one) {
    return has_lane(held_, one.index()) && one.paths()[0].position == warp.paths()[0].position;
  };
  if (!std::ranges::all_of(warpgroups_[group].warps(), is_here)) return true;
  instruction.on_warpgroup(warpgroups_[group], instruction);
  for (Warp& member : warpgroups_[group].warps()) {
    member.pass_barrier();
    held_ &= ~lane_bit(member.index());
  }
  return true;
}

// A warp arrives when all its lanes that have not exited are at one barrier.
bool Block::arrive(Warp& warp) {
  if (!std::ranges::all_of(warp.paths(), [](const Path& path) { return path.wait == Path::Wait::barrier; }))
    return false;
  const Instruction& instruction = program().code[warp.paths()[0].position];
  const auto is_in_warpgroup = [&](const Path& path) { return program().code[path.position].on_warpgroup != nullptr; };
  if (std::ranges::any_of(warp.paths(), is_in_warpgroup))
    return warp.paths().size() == 1 && arrive_in_warpgroup(warp, instruction);
  const int lane = first_lane(warp.paths()[0].lanes);
  const BarrierOperands operands = barrier_operands(warp, instruction, lane);
  uint32_t true_votes = 0;
  for (const Path& path : warp.paths()) {
    const Instruction& theirs = program().code[path.position];
    if (&theirs != &instruction && operands.is_aligned) return false;
    for (LaneMask rest = path.lanes; rest != 0; rest &= ~warp.like_first(theirs.sources[0], rest)) {
      if (barrier_operands(warp, theirs, first_lane(rest)) != operands) return false;
    }
    if (!theirs.results.empty()) true_votes += std::popcount(warp.true_lanes(theirs.sources[2]) & path.lanes);
  }
  if (operands.number >= barriers_.size() || operands.threads % kWarpSize != 0) {
    warp.fault(FaultKind::barrier, instruction, lane,
               fmt::format("names barrier {} for {} threads. Barriers go up to 15, and count whole warps.",
                           operands.number, operands.threads));
  }
  Barrier& barrier = barriers_[operands.number];
  const uint32_t all = warps_.size() * kWarpSize;
  if (barrier.arrivals > 0 &&
      (barrier.expected == 0 ? all : barrier.expected) != (operands.threads == 0 ? all : operands.threads)) {
    warp.fault(
        FaultKind::barrier, instruction, lane,
        fmt::format("expects another number of threads at barrier {} than those that are there.", operands.number));
  }
  barrier.expected = operands.threads;
  barrier.votes += std::popcount(warp.alive());
  barrier.true_votes += true_votes;
  ++barrier.arrivals;
  if (operands.threads != 0) {
    cluster_.order().release(warp.id(), warp.alive(), barrier.clock);
  } else if (cluster_.size() > 1) {
    cluster_.order().release(warp.id(), kAllLanes, barrier.clock);
  }
  if (operands.waits) {
    barrier.waiting |= lane_bit(warp.index());
    held_ |= lane_bit(warp.index());
  } else {
    ++phase_;
    warp.pass_barrier();
  }
  try_to_complete(barrier);
  return true;
}

bool Block::try_to_complete(Barrier& barrier) {
  const uint32_t needed = barrier.expected == 0 ? std::popcount(alive_) : barrier.expected / kWarpSize;
  if (barrier.arrivals == 0 || barrier.arrivals < needed) return false;
  const bool is_for_block = barrier.expected == 0 || std::cmp_equal(std::popcount(barrier.waiting), warps_.size());
  const bool is_for_all = is_for_block && cluster_.size() == 1;
  if (is_for_all) cluster_.races().barrier();
  if (is_for_block) merge_into(barrier.clock, exited_);
  ++phase_;
  for (const int index : EachLane{barrier.waiting}) {
    Warp& warp = warps_[index];
    if (!is_for_all) cluster_.order().acquire(warp.id(), warp.alive(), true, barrier.clock);
    for (const Path& path : warp.paths()) {
      const Instruction& instruction = program().code[path.position];
      if (instruction.results.empty()) continue;
      warp.set_all(instruction.results[0], path.lanes, barrier_result(instruction, barrier.true_votes, barrier.votes));
    }
    warp.pass_barrier();
  }
  held_ &= ~barrier.waiting;
  barrier = {};
  return true;
}

void Block::report_deadlock() const {
  // A warp whose own lanes wait at different places is the likelier cause.
  const Warp& stuck = warps_[first_lane((alive_ & ~held_) != 0 ? alive_ & ~held_ : alive_)];
  const Path path = std::ranges::min(stuck.paths(), {}, [](const Path& one) { return first_lane(one.lanes); });
  const Instruction& instruction = program().code[path.position];
  const int lane = first_lane(path.lanes);
  const bool within_warp = !has_lane(held_, stuck.index());
  const LaneMask wanted = path.wait == Path::Wait::lanes ? stuck.members(instruction, lane) : stuck.alive();
  const auto report = [&](const std::string& cause) {
    stuck.fault(FaultKind::barrier, instruction, lane,
                fmt::format("waits for ever at {}: {}.", instruction.statement->opcode, cause));
  };
  for (const Warp& warp : warps_) {
    for (const Path& other : warp.paths()) {
      const LaneMask missing = within_warp ? (&warp == &stuck ? other.lanes & wanted : 0) : other.lanes;
      if (missing == 0 || other.position == path.position) continue;
      const Instruction& theirs = program().code[other.position];
      report(fmt::format("{} waits at another, {} at {}", thread_name(warp.thread(first_lane(missing))),
                         theirs.statement->opcode, program().place_of(theirs)));
    }
  }
  if (instruction.flow == Flow::joins_warp) {
    report(fmt::format("it takes all 32 lanes, and the warp has {} left", std::popcount(stuck.alive())));
  }
  if (instruction.on_warpgroup != nullptr) report("it takes all 128 threads of a warpgroup, and some do not come");
  if (within_warp) report("the lanes of its warp disagree on the operands");
  const BarrierOperands operands = barrier_operands(stuck, instruction, lane);
  stuck.fault(FaultKind::barrier, instruction, lane,
              fmt::format("waits for ever at barrier {}: it needs {} threads, and only {} come.", operands.number,
                          operands.threads == 0 ? threads_ : operands.threads,
                          barriers_[operands.number].arrivals * kWarpSize));
}

void Block::look_at_steps(const Instruction& instruction, int thread) {
  stop_if_interrupted();
  next_look_ = std::min(steps_ + kStepsBetweenStoppingPoints, launch_.step_limit);
  require(cluster_.order().now() < Stamp::kInFlight / 8 * 7 || !cluster_.races().is_active(),
          "{} synchronises more than 400 million times, which is too often to check. Give it less work.", name());
  if (steps_ <= launch_.step_limit) return;
  throw fault_at(
      *this, FaultKind::step_limit, instruction, thread,
      fmt::format("is still running after the block's warps have executed {} instructions. If this loop does "
                  "end, raise the step limit.",
                  launch_.step_limit));
}

}  // namespace ulpscope::ptx
