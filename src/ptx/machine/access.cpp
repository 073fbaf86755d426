#include "ptx/machine/access.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/bytes.h"
#include "ptx/program/addresses.h"

namespace ulpscope::ptx {
namespace {

Strength strength_of(const Instruction& instruction, const AccessRequest& request) {
  if (request.is_mbarrier) return Strength::atomic;
  if (instruction.has_any({Flag::relaxed, Flag::acquire, Flag::release, Flag::acq_rel})) return Strength::atomic;
  if (!instruction.has(Flag::volatile_)) return Strength::plain;
  // A volatile value that is only tested is a flag. One that is computed with is data, which needs a barrier.
  return instruction.has(Flag::result_is_only_tested) ? Strength::atomic : Strength::volatile_;
}

bool can_reach(const Instruction& instruction, Space space, const Region& region) {
  if (region.owner != nullptr && space == Space::shared) return instruction.has(Flag::shared_cluster);
  // The parameters of a function are in local memory.
  return space == Space::generic || space == region.space ||
         (space == Space::parameter && region.space == Space::local);
}

std::string bytes_text(uint64_t count) { return fmt::format("{} byte{}", count, count == 1 ? "" : "s"); }

template <typename Word>
bool are_all_written(const ByteState* states, const uint32_t* offsets, LaneMask lanes) {
  Word any = 0;
  for_lanes(lanes, [&](int lane) { any |= load_unaligned<Word>(states + offsets[lane]); });
  return any == 0;
}

bool is_written(const ByteState* states, size_t size) {
  uint64_t any = 0;
  size_t done = 0;
  for (; done + 8 <= size; done += 8) any |= load_unaligned<uint64_t>(states + done);
  for (; done < size; ++done) any |= static_cast<uint8_t>(states[done]);
  return any == 0;
}

template <size_t kSize>
void set_written(ByteState* states, const uint32_t* offsets, LaneMask lanes) {
  for_lanes(lanes, [&](int lane) { std::fill_n(states + offsets[lane], kSize, ByteState::written); });
}

}  // namespace

Access::Access(Warp& warp, const Instruction& instruction, const AccessRequest& request, LaneMask lanes)
    : warp_(warp), instruction_(instruction), request_(request), strength_(strength_of(instruction, request)) {
  const bool is_given = request.addresses != nullptr;
  const Operand operand = is_given ? Operand{0, 64} : instruction.sources[request.source];
  const auto displacement = static_cast<uint64_t>(is_given ? 0 : instruction.displacements[request.source]);
  const int first = first_lane(lanes);
  const uint64_t address =
      is_given ? request.addresses[first] : (warp.get(operand, first) + displacement) & ones(operand.bits);
  const bool is_generic = request.space == Space::generic || request.space == Space::global;
  BlockMemory& memory = warp.block().memory();
  region_ = &memory.region_at(is_generic ? address : address + kWindow);
  const Region& region = *region_;
  const uint64_t base = region.base + (is_generic && region.space != Space::global ? kWindow : 0);
  const bool is_read_only = region.space == Space::constant || region.space == Space::parameter;
  if (region.size < request.size || !can_reach(instruction, request.space, region) ||
      (is_read_only && request.use != Use::reads)) {
    take_stray_lane(first, address, base);
    return;
  }
  const OffsetBounds bounds = {displacement - base, static_cast<uint32_t>(region.size - request.size), request.size,
                               request.alignment, static_cast<uint32_t>(base)};
  const Located located = (operand.is_wide() ? warp.tools().locate_wide : warp.tools().locate)(
      is_given ? request.addresses : warp.values<void>(operand), bounds, offsets_.data());
  lanes_ = lanes & located.inside;
  is_dense_ = located.is_dense && lanes_ == kAllLanes;
  is_uniform_ = located.is_uniform && lanes_ == kAllLanes;
  if (!has_lane(lanes_, first)) {
    take_stray_lane(first, address, base);
    return;
  }

  if (region.space == Space::local) {
    const uint32_t stride = region.stride;
    const uint32_t start = warp.thread(0) * stride;
    for (int lane = 0; lane < kWarpSize; ++lane) offsets_[lane] += start + lane * stride;
    is_dense_ = lanes_ == kAllLanes && stride == request.size;
    is_uniform_ = false;
  } else if (region.space == Space::global) {
    if (request.use != Use::reads && region.footprint == nullptr) {
      throw Restart{Restart::Reason::unexpected_write, region.allocation};
    }
    const bool is_parallel = warp.cluster().hindsight_if_in_order() == nullptr;
    if (strength_ != Strength::plain && region.footprint != nullptr && is_parallel) throw Restart();
  } else if (region.owner != nullptr) {
    region.owner->note_visit(warp, instruction, issuer(first));
  }
}

// Raises the fault of a lane whose address is wrong. If the fault is waived, the access covers that lane alone, and
// goes to a spare region of zeros.
void Access::take_stray_lane(int lane, uint64_t address, uint64_t base) {
  const Region& region = *region_;
  const auto offset = static_cast<int64_t>(address - base);
  constexpr uint64_t kNearNull = 1 << 18;
  FaultKind kind = FaultKind::out_of_bounds;
  std::string rest;
  if (region.space == Space::generic) {
    const bool is_global = request_.space == Space::global || request_.space == Space::generic;
    const bool is_on_host = is_global && address >= 2 * kWindow && address < global_address(0) - kWindow;
    rest = fmt::format("out of bounds, at the address {:#x}, {}.{}", address,
                       address < kNearNull && request_.space != Space::shared ? "through a null pointer"
                                                                              : "far from any buffer or variable",
                       is_on_host ? " Is it a pointer to the host's memory?" : "");
  } else if (!can_reach(instruction_, request_.space, region)) {
    rest = fmt::format("out of bounds: the address {:#x} is not one of {}.{} memory.", address,
                       region.owner != nullptr ? "the block's own " : "", space_name(request_.space));
  } else if (region.allocation != nullptr && region.allocation->is_freed) {
    rest = fmt::format("out of bounds, at byte {} of {}, which has been freed.", offset, region.name());
  } else if (offset < 0 || address - base + request_.size > region.size) {
    const bool lacks_size = region.variable != nullptr && region.variable->is_dynamic;
    rest = fmt::format("out of bounds, at byte {} of {}, which has {}.{}", offset, region.name(),
                       bytes_text(region.size), lacks_size ? " The launch gives that size." : "");
  } else if (address % request_.alignment != 0) {
    kind = FaultKind::misaligned;
    rest = fmt::format("at {}, which is misaligned: it must be a multiple of {}.", region.place(offset),
                       request_.alignment);
    if (region.space == Space::shared && base % request_.alignment != 0) {
      rest += fmt::format(" The variable itself lies {} past such a multiple. Declare it with __align__({}).",
                          bytes_text(base % request_.alignment), request_.alignment);
    }
  } else {
    rest = fmt::format("at {}, which is read-only.", region.place(offset));
  }
  if (!instruction_.waives(kind) || request_.size > kChunk || request_.is_mbarrier) {
    warp_.fault(kind, instruction_, issuer(lane),
                fmt::format("{} {} {}", verb_of(request_.use), bytes_text(request_.size), rest));
  }
  region_ = &warp_.block().memory().spare_region(request_.size);
  offsets_[lane] = 0;
  lanes_ = lane_bit(lane);
  is_dense_ = is_uniform_ = false;
}

void find_word_pattern(Warp& warp, const Instruction& instruction) {
  WordPattern& pattern = warp.word_pattern(instruction.sources[0]);
  const uint32_t* addresses = warp.values(instruction.sources[0]);
  const uint32_t first = addresses[0] + static_cast<uint32_t>(instruction.displacements[0]);
  const Region& region = warp.block().memory().region_at(kWindow + first);
  const bool fits =
      warp.tools().find_pattern(addresses, pattern) && region.space == Space::shared && region.owner == nullptr;
  pattern.data = region.data;
  pattern.states = region.states;
  pattern.size = fits ? static_cast<uint32_t>(region.size) : 0;
  pattern.base = static_cast<uint32_t>(region.base);
  pattern.shift = region.shared_offset - pattern.base;
}

LaneMask Access::unknown_lanes() const {
  const ByteState* states = region_->states;
  const uint32_t size = request_.size;
  if (is_dense_ || is_uniform_) {
    if (is_written(states + offsets_[0], is_dense_ ? size_t{kWarpSize} * size : size)) return 0;
  } else if (size == 4 && can_gather()) {
    if (warp_.tools().are_zeros(states, extent(), offsets())) return 0;
  } else if (std::has_single_bit(size)) {
    static constexpr std::array kBySize = {are_all_written<uint8_t>, are_all_written<uint16_t>,
                                           are_all_written<uint32_t>, are_all_written<uint64_t>,
                                           are_all_written<unsigned __int128>};
    if (kBySize[std::countr_zero(size)](states, offsets(), lanes_)) return 0;
  }
  LaneMask unknown = 0;
  for (const int lane : EachLane{lanes_}) unknown |= is_written(states + offsets_[lane], size) ? 0 : lane_bit(lane);
  return unknown;
}

LaneMask Access::note_read() const {
  Cluster& cluster = warp_.cluster();
  const bool may_race = !instruction_.waives(FaultKind::race);
  if (region_->space == Space::shared && cluster.races().is_active() && may_race) note_shared_read();
  if (strength_ != Strength::plain && instruction_.has(Flag::result_is_used) && !request_.is_mbarrier) {
    warp_.poll();
    cluster.note_progress();
    for_each_place(
        [&](const std::byte* place, LaneMask lanes) { cluster.order().acquire_at(place, warp_.id(), lanes); });
  }
  if (region_->footprint != nullptr && may_race) note_global(false, 0);
  return contested_ | (region_->states != nullptr ? unknown_lanes() : 0);
}

void Access::note_read_of_known(std::string_view use) const {
  for (const int lane : EachLane{note_read()}) {
    const Mark unknown = mark(lane);
    if (!unknown) continue;
    if (const auto fault = unknown_use(warp_, unknown, instruction_, issuer(lane), use)) throw KernelFault(*fault);
  }
}

// Calls visit(place, lanes) for each lane, or just once if all lanes have one address, as is usual for a flag.
template <typename Visit>
void Access::for_each_place(Visit visit) const {
  if (is_uniform_) return visit(data(0), kAllLanes);
  for (const int lane : EachLane{lanes_}) visit(data(lane), lane_bit(lane));
}

Mark mark_of_bytes(Warp& warp, const Instruction& instruction, int lane, const Region& region, uint32_t offset,
                   uint32_t size) {
  MarkOrigins& origins = warp.cluster().origins();
  Mark mark;
  if (region.states == nullptr || instruction.waives(FaultKind::unwritten_read)) return mark;
  for (uint32_t byte = 0; byte < size; ++byte) {
    const ByteState* state = region.states + offset + byte;
    if (*state == ByteState::written) continue;
    if (!mark && is_copy(*state) && region.space != Space::global) {
      mark.origin = origins.of_copy(state);
    } else if (!mark) {
      const int64_t within = offset + byte - int64_t{region.stride} * warp.thread(lane);
      mark.origin = origins.add({MarkOrigin::Kind::unwritten_memory, &instruction, &warp, lane, &region, within});
    }
    mark.bits |= Mark::Bits{unknown_bits(*state)} << 8 * byte;
  }
  return mark;
}

Mark Access::mark(int lane) const {
  Mark mark = has_lane(contested_, lane) ? race_marks_[lane] : Mark();
  mark.add(mark_of_bytes(warp_, instruction_, issuer(lane), *region_, offsets_[lane], request_.size));
  return mark;
}

void Access::note_signal(LaneMask unchanged) const {
  Block& block = warp_.block();
  const bool releases = instruction_.has_any({Flag::release, Flag::acq_rel});
  if (region_->space == Space::global || region_->owner != nullptr) {
    block.note_signal(warp_, releases || request_.is_mbarrier);
  } else if (block.program().orders_memory) {
    block.begin_phase();
  }
  if (request_.is_mbarrier) return;
  if (unchanged != lanes_) warp_.cluster().note_signal();
  if (!warp_.has_fenced() && !releases) return;
  Ordering& order = warp_.cluster().order();
  for_each_place([&](const std::byte* place, LaneMask lanes) { order.release_at(place, warp_.id(), lanes); });
}

void Access::note_write(LaneMask unchanged, bool is_in_flight) const {
  if (!instruction_.waives(FaultKind::race)) {
    if (region_->footprint != nullptr) note_global(true, unchanged);
    if (region_->space == Space::shared && warp_.cluster().races().is_active())
      note_shared_write(unchanged, is_in_flight);
  }
  if (strength_ != Strength::plain) {
    note_signal(unchanged);
  } else if (region_->space == Space::global && warp_.has_fenced() && warp_.take_fresh_fence() &&
             std::has_single_bit(lanes_)) {
    // Older kernels raise a flag with a plain store of one thread, right after a fence.
    warp_.block().note_signal(warp_, /*releases=*/false);
  }
  if (strength_ == Strength::plain && region_->space == Space::global) warp_.block().note_plain_write(warp_);
  ByteState* states = region_->states;
  if (states == nullptr) return;
  if (is_dense_) {
    std::fill_n(states + offsets_[0], kWarpSize * request_.size, ByteState::written);
    return;
  }
  if (!std::has_single_bit(request_.size)) {
    for (const int lane : EachLane{lanes_}) std::fill_n(states + offsets_[lane], request_.size, ByteState::written);
    return;
  }
  static constexpr std::array kBySize = {set_written<1>, set_written<2>, set_written<4>, set_written<8>,
                                         set_written<16>};
  kBySize[std::countr_zero(request_.size)](states, offsets(), lanes_);
}

void mark_copied_bytes(Warp& warp, const Region& region, uint32_t offset, uint32_t size, Mark mark) {
  for (int byte = 0; region.states != nullptr && byte < static_cast<int>(size); ++byte) {
    if (!mark.part(byte, 1)) continue;
    ByteState* state = region.states + offset + byte;
    *state = state_of_copy(mark.part(byte, 1).bits);
    if (region.allocation == nullptr) warp.cluster().origins().of_copy(state) = mark.origin;
  }
}

void Access::write_mark(int lane, Mark mark) const {
  if (!mark) return;
  if (Allocation* allocation = region_->allocation) {
    const bool is_race = warp_.cluster().origins()[mark.origin].kind == MarkOrigin::Kind::race;
    if (!is_race && instruction_.waives(FaultKind::unwritten_read)) return;
    const bool may_keep = allocation->is_scratch && region_->states != nullptr && !is_race;
    if (!may_keep || allocation->first_unknown.empty()) {
      if (warp_.cluster().hindsight_if_in_order() == nullptr) throw Restart();
      const auto fault = unknown_use(warp_, mark, instruction_, issuer(lane), "is stored to " + region_->name());
      if (!may_keep) throw KernelFault(*fault);
      allocation->first_unknown = fault->what();
    }
  }
  mark_copied_bytes(warp_, *region_, offsets_[lane], request_.size, mark);
}

}  // namespace ulpscope::ptx
