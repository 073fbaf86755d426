#include "ptx/machine/footprint.h"

#include <bit>
#include <utility>

#include "ptx/syntax/types.h"

namespace ulpscope::ptx {

// Returns those of the bytes that are in conflict.
inline uint64_t Footprint::add_to_word(uint64_t index, uint64_t bytes, const GlobalAccess& access) {
  std::unique_ptr<Page>& page = pages_[index / kPageWords];
  if (!page) page = std::make_unique<Page>();
  Word& word = (*page)[index % kPageWords];
  const Turn& turn = access.turn;
  if (word.turn.block != turn.block) {
    word = {.turn = turn, .other_blocks = word.all()};
  } else if (word.turn != turn) {
    word.other_warps = word.other_warps | std::exchange(word.own, {});
    if (word.turn.phase != turn.phase) word.before_barrier = word.before_barrier | std::exchange(word.other_warps, {});
    word.turn = turn;
  }
  const Touched others = word.other_warps | word.other_blocks;
  if (access.writes) {
    word.own.written |= bytes;
    return bytes & ((access.may_follow_reads ? 0 : others.read) | (has_atomic_writes_ ? 0 : others.written));
  }
  word.own.read |= bytes;
  if (has_atomic_writes_) return bytes & others.written;
  // If this block wrote them too, and that was no race, then all wrote one value.
  return bytes & others.written & ~(word.own.written | word.before_barrier.written);
}

std::optional<Footprint::Conflict> Footprint::add(const GlobalAccess& access) {
  const uint32_t* offsets = access.offsets;
  const uint64_t run = ones(static_cast<int>(access.size));
  std::optional<Conflict> conflict;
  const auto add_bytes = [&](uint64_t word, uint64_t bytes) {
    const uint64_t contested = add_to_word(word, bytes, access);
    if (contested == 0) return;
    for (const int lane : EachLane{access.lanes & ~access.excused}) {
      const uint64_t own = offsets[lane] / kWordBytes == word ? contested & run << offsets[lane] % kWordBytes : 0;
      if (own != 0 && !conflict) conflict = {lane, word * kWordBytes + std::countr_zero(own)};
    }
  };
  if (access.is_dense) {
    const uint64_t end = offsets[0] + uint64_t{kWarpSize} * access.size;
    for (uint64_t at = offsets[0]; at < end; at = (at | (kWordBytes - 1)) + 1) {
      add_bytes(at / kWordBytes, ones(static_cast<int>(end - at)) << at % kWordBytes);
    }
    return conflict;
  }
  uint64_t word = offsets[first_lane(access.lanes)] / kWordBytes;
  uint64_t bytes = 0;
  for (const int lane : EachLane{access.lanes}) {
    const uint64_t next = offsets[lane] / kWordBytes;
    if (next != word) add_bytes(std::exchange(word, next), std::exchange(bytes, 0));
    bytes |= run << offsets[lane] % kWordBytes;
  }
  add_bytes(word, bytes);
  return conflict;
}

std::optional<Footprint::Conflict> Footprint::add_beside_atomics(const GlobalAccess& access) {
  if (!beside_atomics_ && access.writes) {
    beside_atomics_ = std::make_unique<Footprint>(pages_.size() * kPageWords * kWordBytes);
    beside_atomics_->has_atomic_writes_ = true;
  }
  return beside_atomics_ ? beside_atomics_->add(access) : std::nullopt;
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
