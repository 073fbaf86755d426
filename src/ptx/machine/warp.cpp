#include "ptx/machine/warp.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/buffer.h"
#include "ptx/machine/cluster.h"

namespace ulpscope::ptx {
namespace {

// How often a warp may poll a flag before its next backward branch yields to other warps.
constexpr int kPollsInTurn = 16;

// Lanes meet at different instructions if those differ in their operands alone.
bool can_meet(const Instruction& a, const Instruction& b) {
  return &a == &b ||
         (a.flow == Flow::joins_masked && a.execute == b.execute && a.choices == b.choices && a.types == b.types);
}

}  // namespace

Warp::Warp(Block& block, int index, int id)
    : block_(block),
      cluster_(block.cluster()),
      program_(block.program()),
      tools_(lane_tools()),
      index_(index),
      id_(id),
      registers_(allocate_buffer(std::max<size_t>(program_.register_bytes, 1))) {
  std::memset(registers_.get(), 0, program_.register_bytes);
  for (const auto& [operand, value] : program_.constants) set_all(operand, kAllLanes, value);
  for (const auto& [operand, offset, type] : program_.parameters) {
    uint64_t value = 0;
    std::memcpy(&value, &block.launch().parameters[offset], type->bytes());
    set_all(operand, kAllLanes, type->is_signed() ? sign_extended(value, type->bits) : value);
  }
  for (const auto& [operand, special] : program_.specials) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      set(operand, lane, special_registers()[special].value(block_.place_of(thread(lane))));
    }
  }
}

void Warp::start() {
  uint32_t* next = values({});
  for (const auto [words, value] : program_.register_fills) {
    for (const uint32_t* end = next + words; next < end; next += kWarpSize) std::fill_n(next, kWarpSize, value);
  }
  for (const auto& [operand, index] : program_.specials) {
    const SpecialRegister& special = special_registers()[index];
    if (special.varies_by_block) set_all(operand, kAllLanes, special.value(block_.place_of(0)));
  }
  alive_ = ones(block_.threads() - thread(0));
  paths_ = {{program_.routines[0].start, alive_}};
  has_fenced_ = false;
  fresh_fence_phase_.reset();
  if (program_.uses_async_proxy) {
    bulk_groups_.clear();
    wgmma_registers_.start();
  }
  detours_.clear();
  if (std::exchange(marked_rows_, 0) != 0) std::ranges::fill(marked_, 0);
  if (block_.launch().checks_faults) mark_unset_registers();
}

void Warp::mark_unset_registers() {
  for (const auto& [operand, reader] : program_.unset_registers) {
    if (program_.code[reader].waives(FaultKind::unwritten_read)) continue;
    for (const int lane : EachLane{alive_}) {
      const MarkOrigin origin = {MarkOrigin::Kind::unset_register, &program_.code[reader], this, lane};
      set_mark(operand, lane, {ones(64), cluster_.origins().add(origin)});
    }
  }
}

void Warp::fault(FaultKind kind, const Instruction& instruction, int lane, std::string_view what) const {
  throw fault_at(block_, kind, instruction, thread(lane), what);
}

void Warp::set_all(Operand operand, LaneMask lanes, uint64_t value) {
  if (lanes != kAllLanes) {
    for (const int lane : EachLane{lanes}) set(operand, lane, value);
  } else if (operand.is_wide()) {
    std::fill_n(values<uint64_t>(operand), kWarpSize, value);
  } else {
    std::fill_n(values(operand), kWarpSize, value & ones(operand.bits));
  }
}

void Warp::set_mark(Operand operand, int lane, Mark mark) {
  mark.bits &= ones(operand.bits);
  if (!mark) return clear_marks(operand, lane_bit(lane));
  marked_.resize(row_of({program_.register_bytes}));
  marks_.resize(marked_.size());
  if (marked_[row_of(operand)] == 0) ++marked_rows_;
  marked_[row_of(operand)] |= lane_bit(lane);
  std::unique_ptr<LaneMarks>& marks = marks_[row_of(operand)];
  if (!marks) marks = std::make_unique<LaneMarks>();
  (*marks)[lane] = mark;
}

void Warp::go(LaneMask lanes, uint32_t position, Path::Wait wait) {
  if (lanes == 0) return;
  for (Path& path : paths_) {
    if (path.position != position || path.wait != wait) continue;
    path.lanes |= lanes;
    return;
  }
  paths_.push_back({position, lanes, wait});
}

void Warp::exit(LaneMask lanes) {
  alive_ &= ~lanes;
  land_copies(lanes);
}

void Warp::land_copies(LaneMask lanes) {
  if (!block_.has_copied()) return;
  for (const int lane : EachLane{lanes}) {
    for (const CopyQueue::Copy& copy : copies_[lane].copies) cluster_.races().land(copy.offset, copy.size);
    copies_[lane].copies.clear();
  }
}

void Warp::meet(LaneMask lanes) { cluster_.order().meet(id_, lanes, lanes == alive_); }

void Warp::poll() {
  ++polls_;
  block_.note_synchronisation();
  cluster_.note_poll();
}

void Warp::yield_at_next_loop() { polls_ = kPollsInTurn; }

bool Warp::take_fresh_fence() { return std::exchange(fresh_fence_phase_, std::nullopt) == block_.turn_of(*this).phase; }

void Warp::fence() {
  has_fenced_ = true;
  block_.note_fence(*this);
  fresh_fence_phase_ = block_.turn_of(*this).phase;
  block_.note_synchronisation();
}

void Warp::pass_barrier() {
  for (Path& path : paths_) path = {path.position + 1, path.lanes};
}

void Warp::run() {
  polls_ = 0;
  for (size_t i = paths_.size(); i-- > 0;) {
    const Path path = paths_[i];
    if (path.wait != Path::Wait::turn) continue;
    paths_.erase(paths_.begin() + static_cast<ptrdiff_t>(i));
    go(path.lanes, path.position);
  }
  const auto rank = [](const Path& path) { return path.wait == Path::Wait::none ? path.position : UINT32_MAX; };
  while (!paths_.empty()) {
    const auto earliest = std::ranges::min_element(paths_, {}, rank);
    if (earliest->wait != Path::Wait::none) {
      if (meet_across_paths()) continue;
      return;
    }
    const Path path = *earliest;
    paths_.erase(earliest);
    follow(path, paths_.empty() ? UINT32_MAX : rank(std::ranges::min(paths_, {}, rank)));
  }
}

// Runs a path until it splits, waits, or comes to `join`, where the next one is.
void Warp::follow(Path path, uint32_t join) {
  const Instruction* const code = program_.code.data();
  const Instruction* const end = code + std::min<size_t>(join, program_.code.size());
  std::byte* const registers = registers_.get();
  const LaneMask active = path.lanes;
  const Instruction* at = code + path.position;
  // Steps are counted by straight stretches.
  const Instruction* stretch = at;
  for (; at < end; ++at) {
    const LaneMask lanes = at->guard.bits == 0 ? active : active & true_lanes(at->guard);
    if (has_marks() || at->is_watched) [[unlikely]] {
      if (at->is_watched) wgmma_registers_.follow(*this, *at, lanes);
      if (has_marks()) follow_marks(*this, *at, active, lanes);
    }
    if (at->kernel != nullptr && lanes == kAllLanes) [[likely]] {
      const auto& slots = at->slots;
      at->kernel(registers + slots[0], registers + slots[1], registers + slots[2], registers + slots[3],
                 registers + slots[4]);
      continue;
    }
    if (lanes == 0) continue;
    if (at->flow == Flow::straight) {
      at->compute != nullptr ? compute(*at, lanes) : at->execute(*this, *at, lanes);
      continue;
    }
    const bool joins = at->flow == Flow::joins_masked || at->flow == Flow::joins_warp;
    if (joins && are_all_here(*at, lanes)) {
      meet_here(*at, lanes);
      continue;
    }
    block_.spend_steps(at + 1 - stretch, *at, thread(first_lane(lanes)));
    if (at->flow == Flow::branch && lanes == active && polls_ < kPollsInTurn) {
      stretch = code + at->target;
      if (stretch >= end) return go(active, at->target);
      at = stretch - 1;
      continue;
    }
    return leave(*at, active, lanes);
  }
  block_.spend_steps(at - stretch, at[-1], thread(first_lane(active)));
  go(active, at - code);
}

void Warp::leave(const Instruction& instruction, LaneMask active, LaneMask lanes) {
  const uint32_t position = program_.index_of(instruction);
  go(active & ~lanes, position + 1);
  if (instruction.flow == Flow::branch) {
    const bool yields = instruction.target <= position && polls_ >= kPollsInTurn;
    if (yields) polls_ = 0;
    go(lanes, instruction.target, yields ? Path::Wait::turn : Path::Wait::none);
  } else if (instruction.flow == Flow::leaves || instruction.flow == Flow::ends) {
    instruction.execute(*this, instruction, lanes);
  } else {
    go(lanes, position, Path::Wait::lanes);
  }
}

void Warp::compute(const Instruction& instruction, LaneMask lanes) {
  if (instruction.kernel != nullptr) {
    std::byte* const registers = registers_.get();
    const auto& slots = instruction.slots;
    alignas(64) std::array<uint64_t, kWarpSize> results;
    instruction.kernel(results.data(), registers + slots[1], registers + slots[2], registers + slots[3],
                       registers + slots[4]);
    return (instruction.has_wide_result ? tools_.blend_wide : tools_.blend)(registers + slots[0], results.data(),
                                                                            lanes);
  }
  const std::vector<Operand>& sources = instruction.sources;
  for (const int lane : EachLane{lanes}) {
    const auto source = [&](size_t i) { return i < sources.size() ? get(sources[i], lane) : 0; };
    Lane operands = {source(0), source(1), source(2), source(3)};
    set(instruction.results[0], lane, instruction.compute(instruction, operands));
    if (instruction.results.size() > 1) set(instruction.results[1], lane, operands.second);
  }
}

LaneMask Warp::members(const Instruction& instruction, int lane) const {
  return instruction.flow == Flow::joins_warp ? kAllLanes : values(instruction.sources.back())[lane];
}

bool Warp::are_all_here(const Instruction& instruction, LaneMask lanes) const {
  if (instruction.flow == Flow::joins_warp) return lanes == kAllLanes;
  LaneMask wanted = 0;
  for (LaneMask rest = lanes; rest != 0;) {
    const LaneMask alike = like_first(instruction.sources.back(), rest);
    const LaneMask named = members(instruction, first_lane(rest));
    if ((alike & ~named) != 0) {
      fault(FaultKind::barrier, instruction, first_lane(alike & ~named),
            fmt::format("executes {} with the mask {:#010x}, which leaves it out.", instruction.statement->opcode,
                        named));
    }
    wanted |= named;
    rest &= ~alike;
  }
  return (wanted & alive_ & ~lanes) == 0;
}

void Warp::bring(const Instruction& instruction, LaneMask lanes) {
  const Operand value = instruction.sources[0];
  meeting_.present |= lanes;
  if (lanes == kAllLanes && value.bits == 32) {
    std::copy_n(values(value), kWarpSize, meeting_.values.begin());
  } else {
    for (const int lane : EachLane{lanes}) meeting_.values[lane] = get(value, lane);
  }
  for (const int lane : EachLane{marked_lanes(value) & lanes}) {
    meeting_.marked |= lane_bit(lane);
    meeting_.marks[lane] = mark_of(value, lane);
  }
}

void Warp::meet_here(const Instruction& instruction, LaneMask lanes) {
  meeting_.present = meeting_.marked = 0;
  if (instruction.flow == Flow::joins_masked) bring(instruction, lanes);
  // Lanes that execute one instruction together are in step on a GPU. Only __syncwarp, which has no result, keeps its
  // groups apart.
  if (!instruction.results.empty() || instruction.flow == Flow::joins_warp) meet(lanes);
  instruction.execute(*this, instruction, lanes);
}

// Completes one meeting whose lanes have all arrived, possibly at different instructions. It is called when no path can
// run.
bool Warp::meet_across_paths() {
  for (const Path& path : paths_) {
    if (path.wait != Path::Wait::lanes) continue;
    const Instruction& instruction = program_.code[path.position];
    for (const int lane : EachLane{path.lanes}) {
      const LaneMask named = members(instruction, lane);
      const LaneMask wanted = instruction.flow == Flow::joins_warp ? named : named & alive_;
      std::vector<Path> parts;
      LaneMask arrived = 0;
      for (const Path& other : paths_) {
        const Instruction& theirs = program_.code[other.position];
        if (other.wait != Path::Wait::lanes || !can_meet(instruction, theirs)) continue;
        LaneMask agreeing = 0;
        for (const int member : EachLane{other.lanes & wanted}) {
          if (members(theirs, member) == named) agreeing |= lane_bit(member);
        }
        if (agreeing != 0) parts.push_back({other.position, agreeing});
        arrived |= agreeing;
      }
      if (arrived != wanted) continue;
      complete_meeting(parts, wanted);
      return true;
    }
  }
  return false;
}

void Warp::complete_meeting(const std::vector<Path>& parts, LaneMask lanes) {
  for (Path& path : paths_) path.lanes &= ~lanes;
  std::erase_if(paths_, [](const Path& path) { return path.lanes == 0; });
  meeting_.present = meeting_.marked = 0;
  for (const Path& part : parts) {
    if (program_.code[part.position].flow == Flow::joins_masked) bring(program_.code[part.position], part.lanes);
  }
  meet(lanes);
  for (const Path& part : parts) {
    const Instruction& instruction = program_.code[part.position];
    instruction.execute(*this, instruction, part.lanes);
    go(part.lanes, part.position + 1);
  }
}

}  // namespace ulpscope::ptx
