#include "ptx/machine/warpgroup.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ptx/machine/cluster.h"

namespace ulpscope::ptx {

void WgmmaRegisters::start() {
  states_.clear();
  fences_ = last_complete_ = 0;
  has_fence_since_wait_ = false;
}

WgmmaRegisters::State& WgmmaRegisters::state_of(Operand operand) {
  const size_t row = Warp::row_of(operand);
  if (row >= states_.size()) states_.resize(row + 1);
  return states_[row];
}

void WgmmaRegisters::fence() {
  ++fences_;
  has_fence_since_wait_ = true;
}

void WgmmaRegisters::wait(uint32_t last) {
  last_complete_ = last;
  has_fence_since_wait_ = false;
}

// Compilers may move a write of a register past the fence that the source has after it, and ptxas makes up for that. So
// any fence since the last wait will do.
void WgmmaRegisters::begin(Warp& warp, const Instruction& wgmma, bool reads_accumulator, uint32_t group) {
  if (warp.block().launch().checks_faults && !wgmma.waives(FaultKind::race)) {
    if (fences_ == 0) warp.fault(FaultKind::race, wgmma, 0, "begins a wgmma with no wgmma.fence before it.");
    const auto registers = std::span(wgmma.sources).subspan(wgmma.known_sources);
    for (const Operand operand : registers.first(registers.size() - (reads_accumulator ? 0 : wgmma.results.size()))) {
      const State state = state_of(operand);
      if (has_fence_since_wait_ || state.writer == nullptr || state.group != 0 || state.fences < fences_) continue;
      warp.fault(FaultKind::race, wgmma, 0,
                 fmt::format("begins a wgmma on a register that it wrote at {}. No wgmma.fence lies between them.",
                             warp.block().program().place_of(*state.writer)));
    }
  }
  for (const Operand result : wgmma.results) state_of(result) = {&wgmma, group};
}

void WgmmaRegisters::follow(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (lanes == 0 || fences_ == 0 || !warp.block().launch().checks_faults) return;
  State written = {&instruction, 0, fences_};
  for (const Operand source : instruction.sources) {
    const State state = state_of(source);
    if (instruction.moves_bits) {
      if (state.group > written.group) written = state;
    } else if (state.group > last_complete_ && !instruction.waives(FaultKind::race) &&
               !state.writer->waives(FaultKind::race)) {
      warp.fault(FaultKind::race, instruction, first_lane(lanes),
                 fmt::format("uses a result of the wgmma at {}, which has not been waited for.",
                             warp.block().program().place_of(*state.writer)));
    }
  }
  for (const Operand result : instruction.results) state_of(result) = written;
}

void Warpgroup::start() {
  open_ = committed_ = 0;
  in_flight_.clear();
}

CompletionId Warpgroup::begin(const Instruction& wgmma, bool reads_accumulator) {
  for (Warp& warp : warps_) warp.wgmma_registers().begin(warp, wgmma, reads_accumulator, committed_ + 1);
  warps_[0].cluster().async().open(open_);
  return open_;
}

void Warpgroup::commit() {
  ++committed_;
  Group& group = in_flight_.emplace_back(Group{std::exchange(open_, 0)});
  if (group.completion == 0) return;
  for (const Warp& warp : warps_) warp.cluster().order().release(warp.id(), kAllLanes, group.issued);
}

void Warpgroup::wait(uint64_t pending) {
  Cluster& cluster = warps_[0].cluster();
  VectorClock issued;
  for (; in_flight_.size() > pending; in_flight_.pop_front()) {
    for (const Warp& warp : warps_) cluster.async().complete(in_flight_.front().completion, warp.thread_id(0));
    merge_into(issued, in_flight_.front().issued);
  }
  for (Warp& warp : warps_) {
    warp.wgmma_registers().wait(committed_ - in_flight_.size());
    if (!issued.empty()) cluster.order().acquire(warp.id(), kAllLanes, true, issued);
  }
}

}  // namespace ulpscope::ptx
