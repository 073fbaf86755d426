#include "ptx/machine/access.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "base/bytes.h"
#include "ptx/program/addresses.h"

namespace ulpscope::ptx {
namespace {

Strength strength_of(const Instruction& instruction) {
  if (instruction.has_any({Flag::relaxed, Flag::acquire, Flag::release, Flag::acq_rel})) return Strength::atomic;
  if (!instruction.has(Flag::volatile_)) return Strength::plain;
  // A volatile value that is only tested is a flag. One that is computed with is data, which needs a barrier.
  return instruction.has(Flag::result_is_only_tested) ? Strength::atomic : Strength::volatile_;
}

bool can_reach(Space space, const Region& region) {
  // The parameters of a function are in local memory.
  return space == Space::generic || space == region.space ||
         (space == Space::parameter && region.space == Space::local);
}

std::string_view verb_of(Use use) { return std::array{"reads", "writes", "updates"}[static_cast<size_t>(use)]; }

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
    : warp_(warp), instruction_(instruction), request_(request), strength_(strength_of(instruction)) {
  const Operand operand = instruction.sources[request.source];
  const auto displacement = static_cast<uint64_t>(instruction.displacements[request.source]);
  const int first = first_lane(lanes);
  const uint64_t address = (warp.get(operand, first) + displacement) & ones(operand.bits);
  const bool is_generic = request.space == Space::generic || request.space == Space::global;
  BlockMemory& memory = warp.block().memory();
  region_ = &memory.region_at(is_generic ? address : address + kWindow);
  const Region& region = *region_;
  const uint64_t base = region.base + (is_generic && region.space != Space::global ? kWindow : 0);
  const bool is_read_only = region.space == Space::constant || region.space == Space::parameter;
  if (region.size < request.size || !can_reach(request.space, region) || (is_read_only && request.use != Use::reads)) {
    report_address(first, address, base);
  }
  const Located located = (operand.is_wide() ? warp.tools().locate_wide : warp.tools().locate)(
      warp.values<void>(operand),
      {displacement - base, static_cast<uint32_t>(region.size - request.size), request.size, request.alignment},
      offsets_.data());
  lanes_ = lanes & located.inside;
  is_dense_ = located.is_dense && lanes_ == kAllLanes;
  is_uniform_ = located.is_uniform && lanes_ == kAllLanes;
  if (!has_lane(lanes_, first)) report_address(first, address, base);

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
    if (strength_ != Strength::plain && region.footprint != nullptr && warp.block().is_parallel()) throw Restart();
  }
}

void Access::report_address(int lane, uint64_t address, uint64_t base) const {
  const Region& region = *region_;
  const std::string action = fmt::format("{} {}", verb_of(request_.use), bytes_text(request_.size));
  const auto report = [&](FaultKind kind, const std::string& rest) {
    warp_.fault(kind, instruction_, lane, action + rest);
  };
  constexpr uint64_t kNearNull = 1 << 18;
  if (region.space == Space::generic) {
    const bool is_null = address < kNearNull && request_.space != Space::shared;
    report(FaultKind::out_of_bounds,
           fmt::format(" out of bounds, at the address {:#x}, {}.", address,
                       is_null ? "through a null pointer" : "far from any buffer or variable"));
  }
  if (!can_reach(request_.space, region)) {
    report(FaultKind::out_of_bounds, fmt::format(" out of bounds: the address {:#x} is not one of .{} memory.", address,
                                                 space_name(request_.space)));
  }
  const auto offset = static_cast<int64_t>(address - base);
  if (offset < 0 || address - base + request_.size > region.size) {
    const bool lacks_size = region.variable != nullptr && region.variable->is_dynamic;
    report(FaultKind::out_of_bounds,
           fmt::format(" out of bounds, at byte {} of {}, which has {}.{}", offset, region.name(),
                       bytes_text(region.size), lacks_size ? " The pass's shared_memory gives that size." : ""));
  }
  if (offset % request_.alignment != 0) {
    report(FaultKind::misaligned, fmt::format(" at {}, which is misaligned: it must be a multiple of {}.",
                                              region.place(offset), request_.alignment));
  }
  warp_.fault(FaultKind::out_of_bounds, instruction_, lane,
              fmt::format("{} at {}, which is read-only.", action, region.place(offset)));
}

void Access::report_race(const Race& race) const {
  const Block& block = warp_.block();
  const std::string other =
      race.earlier.thread() == warp_.thread(race.lane) ? "the same thread" : block.thread_name(race.earlier.thread());
  const std::string place = block.program().place_of(block.program().code[race.earlier.instruction()]);
  const std::string cause =
      race.earlier.time() == Stamp::kInFlight
          ? fmt::format("the cp.async of {} at {}, which has not been waited for", other, place)
          : fmt::format("{}, which {} it at {}. No {} lies between them", other, race.earlier_wrote ? "wrote" : "read",
                        place, race.earlier.warp() == warp_.index() ? "__syncwarp() or barrier" : "barrier");
  warp_.fault(
      FaultKind::race, instruction_, race.lane,
      fmt::format("{} {} in a race with {}.", verb_of(request_.use), region_->place(offsets_[race.lane]), cause));
}

SharedAccess Access::shared_access(uint32_t time) const {
  const bool is_seed = request_.use == Use::reads && instruction_.has(Flag::seeds_exchange);
  const Strength strength = is_seed ? std::max(strength_, Strength::volatile_) : strength_;
  SharedAccess access;
  access.stamp = Stamp::of(time, warp_.block().program().index_of(instruction_), strength).by(warp_.thread(0));
  access.lanes = lanes_;
  access.size = request_.size;
  access.reach = warp_.tools().reach(offsets(), lanes_, region_->shared_offset, access.offsets.data());
  return access;
}

// An access that is not plain counts as a read, which is at odds with plain writes alone. If it writes, it is also at
// odds with plain reads, but for those that merely decide whether, or from what guess, to try an atomic operation.
void Access::note_global(bool writes, LaneMask excused) const {
  const Block& block = warp_.block();
  const bool is_plain = strength_ == Strength::plain;
  if (!block.launch().checks_faults || (block.has_synchronised() && block.program().orders_memory)) excused = kAllLanes;
  if (region_->allocation->watched_byte) look_for_watched_byte(writes);
  GlobalAccess access = {
      block.turn_of(warp_),    lanes_, offsets(), request_.size, is_dense_, writes && is_plain, excused,
      block.has_synchronised()};
  auto conflict = region_->footprint->add(access);
  const bool is_guess = instruction_.has_any({Flag::result_is_only_tested, Flag::seeds_exchange});
  if (!conflict && (is_plain ? !writes && !is_guess : writes)) {
    access.writes = writes;
    conflict = region_->footprint->add_beside_atomics(access);
  }
  if (conflict) report_global_race(*conflict, writes);
}

void Access::look_for_watched_byte(bool writes) const {
  const Block& block = warp_.block();
  std::vector<Sighting>& sightings = region_->allocation->sightings;
  const Turn turn = block.turn_of(warp_);
  const bool is_plain = strength_ == Strength::plain;
  for (const int lane : EachLane{lanes_}) {
    if (*region_->allocation->watched_byte - offsets_[lane] >= request_.size) continue;
    const Sighting* last = sightings.empty() ? nullptr : &sightings.back();
    if (last != nullptr && last->turn == turn && last->writes == writes && last->is_plain == is_plain) return;
    sightings.push_back({turn, writes, is_plain, block.thread_name(warp_.thread(lane)) + " of " + block.name(),
                         block.program().place_of(instruction_)});
  }
}

void Access::report_global_race(Footprint::Conflict conflict, bool writes) const {
  if (warp_.block().is_parallel()) throw Restart();
  Allocation& allocation = *region_->allocation;
  if (allocation.watched_byte != conflict.byte) throw Restart{Restart::Reason::race, &allocation, conflict.byte};
  const Turn turn = warp_.block().turn_of(warp_);
  const Sighting& other =
      *std::find_if(allocation.sightings.rbegin(), allocation.sightings.rend(), [&](const Sighting& one) {
        const bool one_is_plain = one.is_plain || strength_ == Strength::plain;
        return one.turn.is_concurrent_with(turn) && (writes || one.writes) && one_is_plain;
      });
  warp_.fault(FaultKind::race, instruction_, conflict.lane,
              fmt::format("{} {} in a race with {}, which {} it at {}. {}.", verb_of(request_.use),
                          region_->place(conflict.byte), other.thread, other.writes ? "wrote" : "used", other.place,
                          other.turn.block == turn.block ? "No barrier lies between them"
                                                         : "A GPU runs blocks in any order, or at once"));
}

LaneMask Access::unknown_lanes() const {
  const ByteState* states = region_->states;
  const uint32_t size = request_.size;
  if (is_dense_ || is_uniform_) {
    if (is_written(states + offsets_[0], is_dense_ ? size_t{kWarpSize} * size : size)) return 0;
  } else if (size == 4 && can_gather()) {
    if (warp_.tools().are_zeros(states, offsets())) return 0;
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
  RaceDetector& races = warp_.block().races();
  if (region_->space == Space::shared && races.is_active()) {
    if (const Race race = races.read(shared_access(races.now()))) report_race(race);
  }
  if (strength_ != Strength::plain && instruction_.has(Flag::result_is_used)) {
    warp_.poll();
    for_each_place([&](const std::byte* place, LaneMask lanes) { races.acquire_at(place, warp_.index(), lanes); });
  }
  if (region_->footprint != nullptr) note_global(false, 0);
  return region_->states != nullptr ? unknown_lanes() : 0;
}

void Access::note_read_of_known(std::string_view use) const {
  const LaneMask unknown = note_read();
  if (unknown != 0) throw unknown_use(warp_, mark(first_lane(unknown)), instruction_, first_lane(unknown), use);
}

// Calls visit(place, lanes): once if all lanes have one address, which is the rule for a flag.
template <typename Visit>
void Access::for_each_place(Visit visit) const {
  if (is_uniform_) return visit(data(0), kAllLanes);
  for (const int lane : EachLane{lanes_}) visit(data(lane), lane_bit(lane));
}

Mark Access::mark(int lane) const {
  Block& block = warp_.block();
  Mark mark;
  for (uint32_t byte = 0; byte < request_.size; ++byte) {
    const ByteState* state = region_->states + offsets_[lane] + byte;
    if (*state == ByteState::written) continue;
    if (!mark && is_copy(*state) && region_->space != Space::global) {
      mark.origin = block.origins().of_copy(state);
    } else if (!mark) {
      const uint64_t offset = offsets_[lane] + byte - uint64_t{region_->stride} * warp_.thread(lane);
      mark.origin = block.origins().add({&instruction_, warp_.thread(lane), region_, static_cast<int64_t>(offset)},
                                        block.program().index_of(instruction_));
    }
    mark.bits |= Mark::Bits{unknown_bits(*state)} << 8 * byte;
  }
  return mark;
}

void Access::note_write(LaneMask unchanged, bool is_in_flight) const {
  RaceDetector& races = warp_.block().races();
  if (region_->footprint != nullptr) note_global(true, unchanged);
  if (region_->space == Space::shared && races.is_active()) {
    const SharedAccess access = shared_access(is_in_flight ? Stamp::kInFlight : races.now());
    if (const Race race = races.write(access, unchanged)) report_race(race);
  }
  if (strength_ != Strength::plain) {
    if (unchanged != lanes_) warp_.block().note_signal();
    if (warp_.has_fenced() || instruction_.has_any({Flag::release, Flag::acq_rel})) {
      for_each_place([&](const std::byte* place, LaneMask lanes) { races.release_at(place, warp_.index(), lanes); });
    }
  }
  ByteState* states = region_->states;
  if (states == nullptr) return;
  if (is_dense_) {
    std::fill_n(states + offsets_[0], kWarpSize * request_.size, ByteState::written);
    return;
  }
  static constexpr std::array kBySize = {set_written<1>, set_written<2>, set_written<4>, set_written<8>,
                                         set_written<16>};
  kBySize[std::countr_zero(request_.size)](states, offsets(), lanes_);
}

void Access::write_mark(int lane, Mark mark) const {
  if (!mark) return;
  Allocation* allocation = region_->allocation;
  if (allocation != nullptr && allocation->first_unknown.empty()) {
    if (warp_.block().is_parallel()) throw Restart();
    const KernelFault fault = unknown_use(warp_, mark, instruction_, lane, "is stored to " + region_->name());
    if (!allocation->is_scratch || region_->states == nullptr) throw KernelFault(fault);
    allocation->first_unknown = fault.what();
  }
  for (int byte = 0; byte < static_cast<int>(request_.size); ++byte) {
    if (!mark.part(byte, 1)) continue;
    ByteState* state = region_->states + offsets_[lane] + byte;
    *state = state_of_copy(mark.part(byte, 1).bits);
    if (allocation == nullptr) warp_.block().origins().of_copy(state) = mark.origin;
  }
}

}  // namespace ulpscope::ptx
