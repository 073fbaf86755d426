#include "ptx/machine/unwritten.h"

#include <fmt/core.h>

#include <algorithm>

#include "ptx/machine/cluster.h"
#include "ptx/machine/fault.h"
#include "ptx/machine/warp.h"

namespace ulpscope::ptx {
namespace {

// The bits of the result that change when the unknown bits of the sources go from all zeros to all ones.
uint64_t bits_that_depend(Warp& warp, const Instruction& instruction, int lane) {
  std::array<uint64_t, 4> low = {};
  std::array<uint64_t, 4> high = {};
  for (size_t i = 0; i < instruction.sources.size(); ++i) {
    const Operand source = instruction.sources[i];
    const uint64_t unknown = warp.mark_of(source, lane).bits;
    low[i] = warp.get(source, lane) & ~unknown;
    high[i] = low[i] | unknown;
  }
  Lane with_zeros = {low[0], low[1], low[2], low[3]};
  Lane with_ones = {high[0], high[1], high[2], high[3]};
  return instruction.compute(instruction, with_zeros) ^ instruction.compute(instruction, with_ones);
}

bool makes_pair(const Instruction& instruction) {
  const Type* type = instruction.types[0];
  return type != nullptr && type->count == 2 && instruction.results[0].bits == type->bits;
}

// Each half of a result such as f16x2 comes from that half of each pair, or from one of two numbers: the upper from the
// first.
uint64_t halves_that_depend(const Warp& warp, const Instruction& instruction, int lane) {
  const Type& from = instruction.types[1] != nullptr ? *instruction.types[1] : instruction.type();
  const int width = instruction.type().element_bits();
  uint64_t result = 0;
  for (size_t i = 0; i < instruction.sources.size(); ++i) {
    const uint64_t unknown = warp.mark_of(instruction.sources[i], lane).bits;
    for (size_t half = 0; half < 2 && unknown != 0; ++half) {
      const bool is_fed =
          from.count == 2 ? (unknown >> half * from.element_bits() & ones(from.element_bits())) != 0 : half != i;
      if (is_fed || instruction.sources[i].bits == 1) result |= ones(width) << half * width;
    }
  }
  return result;
}

void follow_computation(Warp& warp, const Instruction& instruction, LaneMask active, LaneMask lanes) {
  LaneMask marked = 0;
  for (const Operand source : instruction.sources) marked |= warp.marked_lanes(source) & lanes;
  const LaneMask undecided = instruction.guard.bits != 0 ? warp.marked_lanes(instruction.guard) & active : 0;
  for (const int lane : EachLane{marked | undecided}) {
    Mark mark = has_lane(undecided, lane) ? warp.mark_of(instruction.guard, lane) : Mark();
    for (const Operand source : instruction.sources) mark.add(warp.mark_of(source, lane));
    mark = mark.spread();
    if (instruction.moves_bits && !has_lane(undecided, lane)) mark.bits = bits_that_depend(warp, instruction, lane);
    if (makes_pair(instruction) && !has_lane(undecided, lane)) mark.bits = halves_that_depend(warp, instruction, lane);
    for (const Operand result : instruction.results) warp.set_mark(result, lane, mark);
  }
  for (const Operand result : instruction.results) warp.clear_marks(result, lanes & ~(marked | undecided));
}

// Returns the instructions between a branch and the place where its sides rejoin, or none unless all of them only
// compute.
std::span<const Instruction> arithmetic_after(const Instruction& branch, std::span<const Instruction> code) {
  const size_t first = &branch - code.data() + 1;
  size_t end = branch.target;
  for (size_t i = first; i < end; ++i) {
    if (code[i].flow == Flow::branch && code[i].target > i) {
      end = std::max<size_t>(end, code[i].target);
    } else if (code[i].compute == nullptr) {
      return {};
    }
  }
  return end > first ? code.subspan(first, end - first) : std::span<const Instruction>();
}

// Returns the lanes that start a Detour at this branch.
LaneMask start_detours(Warp& warp, const Instruction& branch, LaneMask active) {
  const LaneMask marked = warp.marked_lanes(branch.guard) & active;
  const auto code =
      marked == 0 ? std::span<const Instruction>() : arithmetic_after(branch, warp.block().program().code);
  LaneMask started = 0;
  for (const int lane : EachLane{code.empty() ? 0 : marked}) {
    const Mark mark = warp.mark_of(branch.guard, lane);
    if (warp.cluster().origins()[mark.origin].kind != MarkOrigin::Kind::race) continue;
    warp.detours().push_back({lane_bit(lane), mark.spread(), code});
    started |= lane_bit(lane);
  }
  return started;
}

void end_detours(Warp& warp, const Instruction& instruction, LaneMask active) {
  std::erase_if(warp.detours(), [&](const Detour& detour) {
    if (std::to_address(detour.code.end()) != &instruction || (detour.lanes & active) == 0) return false;
    for (const Instruction& passed : detour.code) {
      for (const Operand result : passed.results) warp.set_mark(result, first_lane(detour.lanes), detour.mark);
    }
    return true;
  });
}

}  // namespace

void MarkOrigins::clear() {
  if (origins_.empty()) return;
  origins_.clear();
  indices_.clear();
  copies_.clear();
}

uint32_t MarkOrigins::add(const MarkOrigin& origin) {
  const uint64_t instruction = origin.warp->block().program().index_of(*origin.instruction);
  const uint64_t key = instruction << 32 | origin.warp->thread_id(origin.lane) << 2 | static_cast<int>(origin.kind);
  const auto [found, is_new] = indices_.try_emplace(key, origins_.size());
  if (is_new) origins_.push_back(origin);
  return found->second;
}

void follow_marks(Warp& warp, const Instruction& instruction, LaneMask active, LaneMask lanes) {
  end_detours(warp, instruction, active);
  if (instruction.compute != nullptr) return follow_computation(warp, instruction, active, lanes);
  if (instruction.flow == Flow::branch && instruction.guard.bits != 0)
    active &= ~start_detours(warp, instruction, active);
  if (instruction.guard.bits != 0) require_known(warp, instruction.guard, instruction, active, "decides a branch");
  const size_t known = std::min<size_t>(instruction.known_sources, instruction.sources.size());
  for (size_t i = 0; i < known; ++i)
    require_known(warp, instruction.sources[i], instruction, lanes, "is an address or an operand");
  if (instruction.known_sources != Instruction::kAllSources) return;
  for (const Operand result : instruction.results) warp.clear_marks(result, lanes);
}

void require_known(Warp& warp, Operand operand, const Instruction& instruction, LaneMask lanes, std::string_view use) {
  for (const int lane : EachLane{warp.marked_lanes(operand) & lanes}) {
    if (const auto fault = unknown_use(warp, warp.mark_of(operand, lane), instruction, lane, use))
      throw KernelFault(*fault);
  }
}

std::optional<KernelFault> unknown_use(Warp& warp, Mark mark, const Instruction& instruction, int lane,
                                       std::string_view use) {
  const MarkOrigin& origin = warp.cluster().origins()[mark.origin];
  const Region* region = origin.region;
  if (origin.kind == MarkOrigin::Kind::race) {
    if (origin.race_message.empty())
      throw Restart{Restart::Reason::race, region->allocation, static_cast<uint64_t>(origin.offset)};
    return KernelFault(fault_word(FaultKind::race), origin.race_message);
  }
  if (instruction.waives(FaultKind::unwritten_read)) return std::nullopt;
  const Block& block = origin.warp->block();
  const bool was_stored = region != nullptr && region->allocation != nullptr && is_copy(region->states[origin.offset]);
  const std::string read =
      origin.kind == MarkOrigin::Kind::unset_register ? "reads a variable that was never given a value"
      : origin.kind == MarkOrigin::Kind::absent_lane
          ? fmt::format("shuffles from lane {}, which takes no part", origin.offset)
          : fmt::format("reads {}, which {}", region->place(origin.offset),
                        was_stored ? "holds a value from unwritten memory" : "nothing has written");
  const bool is_same_thread = origin.warp == &warp && origin.lane == lane;
  const std::string user = is_same_thread ? "" : " in " + warp.cluster().thread_name(warp.thread_id(lane), block);
  const std::string first_stored =
      was_stored ? " The first such value there: " + region->allocation->first_unknown : "";
  return fault_at(
      block, FaultKind::unwritten_read, *origin.instruction, origin.warp->thread(origin.lane),
      fmt::format("{}. The value {}{} at {}.{}", read, use, user, block.program().place_of(instruction), first_stored));
}

}  // namespace ulpscope::ptx
