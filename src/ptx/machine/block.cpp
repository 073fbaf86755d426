#include "ptx/machine/block.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "base/interrupt.h"
#include "ptx/machine/barrier.h"

namespace ulpscope::ptx {
namespace {

constexpr size_t kMostPrinted = 1 << 20;
// How many rounds a block may spin before another has a turn.
constexpr int kRoundsInTurn = 64;
constexpr int64_t kStepsBetweenStoppingPoints = 1 << 16;

std::string dim3_text(const Dim3& index) { return fmt::format("({}, {}, {})", index[0], index[1], index[2]); }

bool waits_for(const Warp& warp, Path::Wait wait) { return std::ranges::count(warp.paths(), wait, &Path::wait) > 0; }

}  // namespace

void KernelOutput::print(std::string_view text) {
  if (printed.size() > kMostPrinted) return;
  printed += text.substr(0, kMostPrinted - printed.size() + 1);
  if (printed.size() > kMostPrinted) printed += "\n[the rest of what the kernel prints is left out]\n";
}

void KernelOutput::take_from(KernelOutput& later) {
  print(later.printed);
  captures.append(later.captures);
  steps += later.steps;
  later = {};
}

Block::Block(const KernelLaunch& launch, Footprints& footprints, bool is_parallel)
    : launch_(launch),
      is_parallel_(is_parallel),
      threads_(static_cast<int>(volume(launch.block))),
      memory_({launch.program, launch.global, launch.parameters, launch.constants, threads_, launch.dynamic_shared,
               launch.checks_faults, footprints}),
      races_(launch.checks_faults ? memory_.shared_bytes() : 0, threads_),
      outputs_((threads_ + kWarpSize - 1) / kWarpSize) {
  warps_.reserve(outputs_.size());
  while (warps_.size() < outputs_.size()) warps_.emplace_back(*this, static_cast<int>(warps_.size()));
}

ThreadPlace Block::place_of(int thread) const {
  return {launch_.grid,
          launch_.block,
          coordinates(index_, launch_.grid),
          thread,
          static_cast<uint32_t>(program().shared_bytes),
          launch_.dynamic_shared};
}

std::string Block::name() const { return "block " + dim3_text(coordinates(index_, launch_.grid)); }

std::string Block::thread_name(int thread) const { return "thread " + dim3_text(coordinates(thread, launch_.block)); }

void Block::start(int64_t index) {
  index_ = index;
  steps_ = next_look_ = phase_ = 0;
  has_synchronised_ = false;
  alive_ = ones(static_cast<int>(warps_.size()));
  held_ = 0;
  barriers_ = {};
  memory_.start_block();
  races_.start_block();
  origins_.clear();
  for (Warp& warp : warps_) warp.start();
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

bool Block::run() {
  has_signalled_ = false;
  for (int spins = 0; spins < kRoundsInTurn;) {
    bool has_moved = false;
    bool is_spinning = false;
    for (const int index : EachLane{alive_ & ~held_}) {
      Warp& warp = warps_[index];
      run_warp(warp);
      if (warp.alive() == 0) alive_ &= ~lane_bit(index);
      has_moved = warp.alive() == 0 || arrive(warp) || has_moved;
      is_spinning = is_spinning || waits_for(warp, Path::Wait::turn);
    }
    if (alive_ == 0) return true;
    // Warps that exit can complete a barrier too.
    for (Barrier& barrier : barriers_) has_moved = try_to_complete(barrier) || has_moved;
    if (!has_moved && !is_spinning) report_deadlock();
    if (is_spinning) ++spins;
  }
  return false;
}

KernelOutput Block::take_output() {
  KernelOutput all = {.steps = steps_};
  for (KernelOutput& output : outputs_) {
    if (!output.printed.empty() || !output.captures.empty()) all.take_from(output);
  }
  return all;
}

// A warp arrives when all its lanes that have not exited are at one barrier.
bool Block::arrive(Warp& warp) {
  if (!std::ranges::all_of(warp.paths(), [](const Path& path) { return path.wait == Path::Wait::barrier; }))
    return false;
  const Instruction& instruction = program().code[warp.paths()[0].position];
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
  if (operands.threads != 0) races_.release(warp.index(), warp.alive(), barrier.clock);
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
  const bool is_for_all = barrier.expected == 0 || std::cmp_equal(std::popcount(barrier.waiting), warps_.size());
  if (is_for_all) races_.barrier();
  ++phase_;
  for (const int index : EachLane{barrier.waiting}) {
    Warp& warp = warps_[index];
    if (!is_for_all) races_.acquire(index, warp.alive(), true, barrier.clock);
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
  // A warp that is at odds with itself is the likelier cause.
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
  if (steps_ <= launch_.step_limit) return;
  throw fault_at(
      *this, FaultKind::step_limit, instruction, thread,
      fmt::format("is still running after the block's warps have executed {} instructions. If this loop does "
                  "end, raise step_limit in the launch file.",
                  launch_.step_limit));
}

}  // namespace ulpscope::ptx
