#include "ptx/machine/footprint.h"

#include <utility>

#include "ptx/syntax/types.h"

namespace ulpscope::ptx {

// Where the word does not say which warp wrote a byte, or in which phase, any signal that might follow the write
// counts.
uint64_t Footprint::Word::written_after(const BlockSignals& signals) const {
  if (signals.last_warps == 0) return own.written | other_warps.written | before_barrier.written;
  if (signals.last_phase > turn.phase) return 0;
  const bool have_others_signalled = signals.last_phase == turn.phase && (writers & signals.last_warps) != 0;
  return (signals.counts[turn.warp] > signal_count ? 0 : own.written) |
         (have_others_signalled ? 0 : other_warps.written);
}

// Returns those of the bytes that are in conflict, by what the others did to them.
inline Footprint::Touched Footprint::add_to_word(uint64_t index, uint64_t bytes, const GlobalAccess& access) {
  std::unique_ptr<Page>& page = pages_[index / kPageWords];
  if (!page) page = std::make_unique<Page>();
  Word& word = (*page)[index % kPageWords];
  const Turn& turn = access.turn;
  uint64_t unpublished = word.unpublished;
  if (word.turn.block != turn.block) {
    if (access.signals != nullptr && !has_atomic_writes_ && word.all().written != 0) {
      const auto found = access.signals->find(word.turn.block);
      const BlockSignals signals = found == access.signals->end() ? BlockSignals() : found->second;
      unpublished |= word.written_after(signals);
      if (!signals.is_running) word.unpublished = unpublished;
    }
    word = {.turn = turn, .other_blocks = word.all(), .unpublished = word.unpublished};
  } else if (word.turn != turn) {
    word.other_warps = word.other_warps | std::exchange(word.own, {});
    if (word.turn.phase != turn.phase) {
      word.before_barrier = word.before_barrier | std::exchange(word.other_warps, {});
      word.writers = 0;
    }
    word.turn = turn;
  }
  const bool is_ordered = access.may_follow_reads && access.signals != nullptr;
  const Touched others = is_ordered ? Touched{0, unpublished} : word.other_warps | word.other_blocks;
  if (access.writes) {
    if (word.own.written == 0) word.signal_count = access.signal_count;
    word.own.written |= bytes;
    word.writers |= lane_bit(turn.warp);
    return {access.may_follow_reads ? 0 : bytes & others.read, has_atomic_writes_ ? 0 : bytes & others.written};
  }
  word.own.read |= bytes;
  if (has_atomic_writes_) return {0, bytes & others.written};
  // If this warp wrote them too, or this block before a barrier as other blocks did, and that was no race, then all
  // wrote one value.
  const uint64_t agreed =
      word.own.written | (word.before_barrier.written & (is_ordered ? ~uint64_t{0} : ~word.other_warps.written));
  return {0, bytes & others.written & ~agreed};
}

void Footprint::add(const GlobalAccess& access, std::vector<Conflict>& conflicts) {
  const uint32_t* offsets = access.offsets;
  const uint64_t run = ones(static_cast<int>(access.size));
  const auto add_bytes = [&](uint64_t word, uint64_t bytes) {
    const Touched contested = add_to_word(word, bytes, access);
    if ((contested.read | contested.written) == 0) return;
    for (const int lane : EachLane{access.lanes & ~access.excused}) {
      const auto own = [&](uint64_t all) { return static_cast<uint16_t>(all >> offsets[lane] % kWordBytes & run); };
      if (offsets[lane] / kWordBytes != word || own(contested.read | contested.written) == 0) continue;
      conflicts.push_back({lane, own(contested.written), own(contested.read)});
    }
  };
  if (access.is_dense) {
    const uint64_t end = offsets[0] + uint64_t{kWarpSize} * access.size;
    for (uint64_t at = offsets[0]; at < end; at = (at | (kWordBytes - 1)) + 1) {
      add_bytes(at / kWordBytes, ones(static_cast<int>(end - at)) << at % kWordBytes);
    }
    return;
  }
  uint64_t word = offsets[first_lane(access.lanes)] / kWordBytes;
  uint64_t bytes = 0;
  for (const int lane : EachLane{access.lanes}) {
    const uint64_t next = offsets[lane] / kWordBytes;
    if (next != word) add_bytes(std::exchange(word, next), std::exchange(bytes, 0));
    bytes |= run << offsets[lane] % kWordBytes;
  }
  add_bytes(word, bytes);
}

void Footprint::add_beside_atomics(const GlobalAccess& access, std::vector<Conflict>& conflicts) {
  if (!beside_atomics_ && access.writes) {
    beside_atomics_ = std::make_unique<Footprint>(pages_.size() * kPageWords * kWordBytes);
    beside_atomics_->has_atomic_writes_ = true;
  }
  if (beside_atomics_) beside_atomics_->add(access, conflicts);
}

bool Footprint::absorb(Footprint& other) {
  uint64_t contested = 0;
  for (size_t index = 0; index < pages_.size(); ++index) {
    if (!pages_[index]) pages_[index] = std::move(other.pages_[index]);
    for (size_t i = 0; other.pages_[index] && i < kPageWords; ++i) {
      Word& word = (*pages_[index])[i];
      const Touched ours = word.all();
      const Touched theirs = (*other.pages_[index])[i].all();
      contested |= (ours.written & (theirs.read | theirs.written)) | (ours.read & theirs.written);
      word.other_blocks = ours | theirs;
    }
  }
  return contested != 0;
}

}  // namespace ulpscope::ptx
