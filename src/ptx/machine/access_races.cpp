// The part of Access that looks for races.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "ptx/machine/access.h"
#include "ptx/machine/shared_races.h"

namespace ulpscope::ptx {
namespace {

bool are_in_race(const AccessRecord& one, const AccessRecord& other) {
  return one.turn.is_concurrent_with(other.turn) && (one.writes || other.writes) && (one.is_plain || other.is_plain);
}

}  // namespace

// Marks some bytes of the lane's chunk as read in a race.
template <typename MakeMessage>
void Access::contest(int lane, ByteMask bytes, MakeMessage make_message) const {
  const uint32_t first = (region_->shared_offset + offsets_[lane]) % kChunk;
  const uint32_t own = bytes >> first & ones(static_cast<int>(request_.size));
  if (own == 0) return;
  MarkOrigins& origins = warp_.cluster().origins();
  Mark mark = {0, origins.add({MarkOrigin::Kind::race, &instruction_, &warp_, issuer(lane), region_,
                               offsets_[lane] + std::countr_zero(own)})};
  MarkOrigin& origin = origins[mark.origin];
  if (origin.race_message.empty() && origin.region == region_ &&
      origin.offset == offsets_[lane] + std::countr_zero(own))
    origin.race_message = make_message(origin.offset);
  for (const int byte : EachLane{own}) mark.bits |= Mark::Bits{0xFF} << 8 * byte;
  contested_ |= lane_bit(lane);
  race_marks_.resize(kWarpSize);
  race_marks_[lane].add(mark);
}

SharedAccess Access::shared_access(uint32_t time) const {
  const bool is_seed = request_.use == Use::reads && instruction_.has(Flag::seeds_exchange);
  const Strength strength = is_seed ? std::max(strength_, Strength::volatile_) : strength_;
  SharedAccess access;
  access.stamp = Stamp::of(time, warp_.block().program().index_of(instruction_), strength).by(warp_.thread_id(0));
  access.lanes = lanes_;
  access.size = request_.size;
  access.is_dense_write = is_dense_ && request_.use == Use::writes;
  access.reach = warp_.tools().reach(offsets(), lanes_, region_->shared_offset, access.offsets.data());
  return access;
}

void Access::note_shared_read() const {
  Cluster& cluster = warp_.cluster();
  SharedAccess access = shared_access(cluster.order().now());
  const auto site = [&](int lane) {
    return SharedSite{warp_, instruction_, lane, request_.use, *region_, offsets_[lane]};
  };
  const Hindsight* hindsight = cluster.hindsight_if_in_order();
  for (const int lane : EachLane{hindsight == nullptr || hindsight->shared_loads.empty() ? 0 : lanes_}) {
    const auto found =
        hindsight->shared_loads.find({cluster.index(), access.stamp.by(lane).bits, access.offsets[lane] / kChunk});
    if (found == hindsight->shared_loads.end()) continue;
    contest(lane, found->second.bytes, [&](uint64_t) { return found->second.race_message; });
    // Leaving this lane out makes room in the detector for the other readers of those bytes.
    if ((bytes_in_chunk(access.offsets[lane], access.size) & ~found->second.bytes) == 0)
      access.lanes &= ~lane_bit(lane);
  }
  for (const Race& race : cluster.races().read(access))
    contest(race.lane, race.bytes, [&](uint64_t) -> std::string { return site(race.lane).race_with(race).what(); });
  for (const int lane : EachLane{cluster.async().doubtful_lanes(access)}) {
    const AsyncOperation* other =
        cluster.async().conflict(access.offsets[lane], access.size, request_.use, warp_.thread_id(lane));
    if (other != nullptr)
      contest(lane, UINT16_MAX, [&](uint64_t) -> std::string { return site(lane).race_with(*other).what(); });
  }
}

void Access::note_shared_write(LaneMask unchanged, bool is_in_flight) const {
  Cluster& cluster = warp_.cluster();
  const SharedAccess access = shared_access(is_in_flight ? Stamp::kInFlight : cluster.order().now());
  const auto site = [&](int lane) {
    return SharedSite{warp_, instruction_, lane, request_.use, *region_, offsets_[lane]};
  };
  for (const Race& race : cluster.races().write(access, unchanged)) {
    const bool is_replica = race.earlier_wrote && race.earlier.instruction() == access.stamp.instruction();
    if (!is_replica || is_in_flight || !cluster.launch().stores_replicas) site(race.lane).overtake(race);
  }
  for (const int lane : EachLane{cluster.async().doubtful_lanes(access)}) {
    const AsyncOperation* other =
        cluster.async().conflict(access.offsets[lane], access.size, request_.use, warp_.thread_id(lane));
    if (other != nullptr) throw site(lane).race_with(*other);
  }
}

// An atomic or volatile access is entered as a read, so it conflicts only with plain writes. If it writes, it also
// conflicts with plain reads, except those that merely decide whether, or from what guess, to try an atomic operation.
void Access::note_global(bool writes, LaneMask excused) const {
  const Block& block = warp_.block();
  const bool is_plain = strength_ == Strength::plain;
  const bool is_guess = instruction_.has_any({Flag::result_is_only_tested, Flag::seeds_exchange});
  if (const Hindsight* hindsight = warp_.cluster().hindsight_if_in_order()) {
    if (hindsight->watched && hindsight->watched->allocation == region_->allocation) look_for_watched_byte(writes);
    if (!writes && !hindsight->later_writes.empty()) look_for_later_writes();
  }
  GlobalAccess access = {.turn = block.turn_of(warp_),
                         .lanes = lanes_,
                         .offsets = offsets(),
                         .size = request_.size,
                         .is_dense = is_dense_,
                         .writes = writes && is_plain,
                         .excused = block.launch().checks_faults ? excused : kAllLanes,
                         .may_follow_reads = block.has_synchronised(),
                         .signals = block.program().orders_memory ? &warp_.cluster().global().signals() : nullptr,
                         .signal_count = block.signal_count(warp_)};
  std::vector<Conflict> conflicts;
  region_->footprint->add(access, conflicts);
  if (is_plain ? !writes && !is_guess : writes) {
    access.writes = writes;
    region_->footprint->add_beside_atomics(access, conflicts);
  }
  for (const Conflict& conflict : conflicts) settle_conflict(conflict, writes);
}

void Access::settle_conflict(const Conflict& conflict, bool writes) const {
  const int lane = conflict.lane;
  const uint32_t first = offsets_[lane] % kChunk;
  if (request_.use == Use::reads) {
    return contest(lane, conflict.written << first,
                   [&](uint64_t byte) { return describe_watched_race(lane, byte, false); });
  }
  Hindsight& hindsight = warp_.cluster().hindsight();
  if (conflict.written == 0) {
    const AccessRecord own = access_record(lane, true);
    const GlobalByte chunk = {region_->allocation, offsets_[lane] - first};
    auto bytes = static_cast<ByteMask>(conflict.read << first);
    for (auto [at, end] = hindsight.later_writes.equal_range(chunk); at != end; ++at) {
      if (at->second.writer.turn != own.turn || at->second.writer.instruction != &instruction_) continue;
      at->second.has_happened = true;
      bytes &= ~at->second.bytes;
    }
    if (bytes == 0) return;
    if (hindsight.takes_suspects) {
      hindsight.later_writes.emplace(chunk, Hindsight::LaterWrite{bytes, own, true});
      return hindsight.count_suspect();
    }
  }
  const uint64_t byte = offsets_[lane] + std::countr_zero(conflict.written != 0 ? conflict.written : conflict.read);
  const std::string race_message = describe_watched_race(lane, byte, writes);
  if (race_message.empty()) throw Restart{Restart::Reason::race, region_->allocation, byte};
  throw KernelFault(fault_word(FaultKind::race), race_message);
}

void Access::look_for_later_writes() const {
  const auto& later_writes = warp_.cluster().hindsight().later_writes;
  const bool is_guess = instruction_.has_any({Flag::result_is_only_tested, Flag::seeds_exchange});
  for (const int lane : EachLane{lanes_}) {
    const GlobalByte chunk = {region_->allocation, offsets_[lane] / kChunk * kChunk};
    for (auto [at, end] = later_writes.equal_range(chunk); at != end; ++at) {
      const AccessRecord& writer = at->second.writer;
      if (at->second.has_happened || !are_in_race(writer, access_record(lane, false))) continue;
      if (is_guess && !writer.is_plain) continue;
      contest(lane, at->second.bytes, [&](uint64_t byte) { return describe_race(lane, byte, writer); });
    }
  }
}

AccessRecord Access::access_record(int lane, bool writes) const {
  return {warp_.block().turn_of(warp_), warp_.thread(issuer(lane)), &instruction_, writes,
          strength_ == Strength::plain};
}

void Access::look_for_watched_byte(bool writes) const {
  Hindsight& hindsight = warp_.cluster().hindsight();
  for (const int lane : EachLane{lanes_}) {
    if (hindsight.watched->offset - offsets_[lane] >= request_.size) continue;
    const AccessRecord own = access_record(lane, writes);
    const AccessRecord* last = hindsight.watched_accesses.empty() ? nullptr : &hindsight.watched_accesses.back();
    if (last != nullptr && last->turn == own.turn && last->writes == writes && last->is_plain == own.is_plain) return;
    hindsight.watched_accesses.push_back(own);
  }
}

// Returns the message of the race, or an empty string unless that byte is being watched.
std::string Access::describe_watched_race(int lane, uint64_t byte, bool writes) const {
  const Hindsight* hindsight = warp_.cluster().hindsight_if_in_order();
  if (hindsight == nullptr || hindsight->watched != GlobalByte{region_->allocation, byte}) return "";
  const AccessRecord own = access_record(lane, writes);
  const bool is_unpublished = warp_.block().has_synchronised() && warp_.block().program().orders_memory;
  const auto other = std::find_if(
      hindsight->watched_accesses.rbegin(), hindsight->watched_accesses.rend(), [&](const AccessRecord& one) {
        return are_in_race(one, own) && (!is_unpublished || (one.writes && one.turn.block != own.turn.block));
      });
  return describe_race(lane, byte, other == hindsight->watched_accesses.rend() ? own : *other);
}

std::string Access::describe_race(int lane, uint64_t byte, const AccessRecord& other) const {
  const Block& block = warp_.block();
  const LaunchShape& shape = block.launch().shape;
  const Signals& signals = warp_.cluster().global().signals();
  const auto found = signals.find(other.turn.block);
  const bool has_signalled = other.writes && found != signals.end() && found->second.last_warps != 0;
  const std::string_view cause =
      other.turn.block == block.index() ? "No barrier lies between them"
      : has_signalled && block.has_synchronised()
          ? "That block may release its lock, or raise its flag, before that write: a barrier or a fence is missing"
          : "A GPU runs blocks in any order, or at once";
  return fault_at(block, FaultKind::race, instruction_, warp_.thread(issuer(lane)),
                  fmt::format("{} {} in a race with {} of {}, which {} it at {}. {}.", verb_of(request_.use),
                              region_->place(static_cast<int64_t>(byte)), shape.thread_name(other.thread),
                              shape.block_name(other.turn.block), other.writes ? "wrote" : "used",
                              block.program().place_of(*other.instruction), cause))
      .what();
}

}  // namespace ulpscope::ptx
