#pragma once

// A warp's access to memory. All fault checks on memory are made here, except those of shared_races.h.

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "ptx/machine/cluster.h"

namespace ulpscope::ptx {

struct AccessRequest {
  Use use;
  Space space;
  // The number of bytes that each lane accesses.
  uint32_t size;
  uint32_t alignment = size;
  // Which of the instruction's sources has the addresses.
  int source = 0;
  // If not null, the 32 addresses are these.
  const uint64_t* addresses = nullptr;
  // If not negative, this one lane makes all the accesses, as in a bulk copy.
  int issuer = -1;
  // An mbarrier is accessed atomically, and orders memory by rules of its own.
  bool is_mbarrier = false;
};

class Access {
 public:
  // Takes the first of `lanes`, and those of the others that lie in the same buffer or variable. Raises a fault if the
  // first is out of bounds or misaligned. The request must outlive the access.
  Access(Warp& warp, const Instruction& instruction, const AccessRequest& request, LaneMask lanes);
  Access(Warp& warp, const Instruction& instruction, AccessRequest&& request, LaneMask lanes) = delete;

  LaneMask lanes() const { return lanes_; }
  const Region& region() const { return *region_; }
  // Whether all 32 lanes take part, each right after the one before.
  bool is_dense() const { return is_dense_; }
  // Whether all 32 lanes take part, and have one address.
  bool is_uniform() const { return is_uniform_; }
  // Whether the LaneTools may gather at the offsets.
  bool can_gather() const { return lanes_ == kAllLanes && region_->size <= INT32_MAX; }
  // How many bytes from the region's start a gather may read. In local memory, that includes the copy of the last lane.
  uint32_t extent() const { return region_->size + (region_->stride * warp_.thread(kWarpSize - 1)); }
  const uint32_t* offsets() const { return offsets_.data(); }
  std::byte* data(int lane) const { return region_->data + offsets_[lane]; }

  // Called before the bytes are read. Returns the lanes for which some are unknown, or in a race.
  LaneMask note_read() const;
  Mark mark(int lane) const;
  // Notes a read for which unknown or racing bytes are a fault at once. `use` completes "The value ...".
  void note_read_of_known(std::string_view use) const;

  // Called after the bytes are written. `unchanged` are the lanes that wrote what was there.
  void note_write(LaneMask unchanged = 0, bool is_in_flight = false) const;
  // Called after note_write, for a lane that wrote unknown bytes.
  void write_mark(int lane, Mark mark) const;

 private:
  int issuer(int lane) const { return request_.issuer < 0 ? lane : request_.issuer; }
  void take_stray_lane(int lane, uint64_t address, uint64_t base);
  LaneMask unknown_lanes() const;
  template <typename Visit>
  void for_each_place(Visit visit) const;
  void note_signal(LaneMask unchanged) const;

  // These are in access_races.cpp.
  SharedAccess shared_access(uint32_t time) const;
  void note_shared_read() const;
  void note_shared_write(LaneMask unchanged, bool is_in_flight) const;
  void note_global(bool writes, LaneMask excused) const;
  void settle_conflict(const Conflict& conflict, bool writes) const;
  void look_for_later_writes() const;
  void look_for_watched_byte(bool writes) const;
  AccessRecord access_record(int lane, bool writes) const;
  std::string describe_race(int lane, uint64_t byte, const AccessRecord& other) const;
  std::string describe_watched_race(int lane, uint64_t byte, bool writes) const;
  template <typename MakeMessage>
  void contest(int lane, ByteMask bytes, MakeMessage make_message) const;

  alignas(64) std::array<uint32_t, kWarpSize> offsets_;
  Warp& warp_;
  const Instruction& instruction_;
  const AccessRequest& request_;
  const Region* region_;
  Strength strength_;
  LaneMask lanes_;
  bool is_dense_;
  bool is_uniform_;
  // The lanes that read bytes in a race, and a mark for each lane if there are any.
  mutable LaneMask contested_ = 0;
  mutable std::vector<Mark> race_marks_;
};

// Calls `visit` with as many accesses as it takes to cover the lanes.
template <typename Visit>
void for_each_access(Warp& warp, const Instruction& instruction, const AccessRequest& request, LaneMask lanes,
                     Visit visit) {
  while (lanes != 0) {
    const Access access(warp, instruction, request, lanes);
    visit(access);
    lanes &= ~access.lanes();
  }
}

// The fast twin of an Access for the commonest load: a plain word of the block's own shared memory for all 32 lanes,
// with addresses of 32 bits. It returns false, and has changed nothing but the result, if the warp has not yet found
// the pattern of the addresses, or if anything about the load needs a closer look.
[[gnu::always_inline]] inline bool try_to_load_shared_words(Warp& warp, const Instruction& instruction) {
  Cluster& cluster = warp.cluster();
  const Hindsight* hindsight = cluster.hindsight_if_in_order();
  const Operand address = instruction.sources[0];
  const Operand result = instruction.results[0];
  if (cluster.async().has_operations() || (hindsight != nullptr && !hindsight->shared_loads.empty()) ||
      instruction.has(Flag::seeds_exchange) || instruction.waived != 0 || address.slot == result.slot) {
    return false;
  }
  const auto displacement = static_cast<uint32_t>(instruction.displacements[0]);
  const WordPattern& pattern = warp.word_pattern(address);
  SharedAccess& access = cluster.races().next_in_log();
  access.stamp =
      Stamp::of(cluster.order().now(), warp.program().index_of(instruction), Strength::plain).by(warp.thread_id(0));
  access.lanes = kAllLanes;
  access.size = sizeof(uint32_t);
  access.is_dense_write = false;
  access.reach.low = pattern.reach.low + (displacement + pattern.shift);
  access.reach.high = access.reach.low + (pattern.reach.high - pattern.reach.low);
  return warp.tools().load_words(warp.values(address), displacement, pattern, access.offsets.data(),
                                 warp.values(result)) &&
         cluster.races().try_to_log_next();
}
// Finds the pattern of the addresses of such a load, and keeps it in the warp.
void find_word_pattern(Warp& warp, const Instruction& instruction);

// Gives `size` bytes, which a thread has just written with unknown bits, the state of copies.
void mark_copied_bytes(Warp& warp, const Region& region, uint32_t offset, uint32_t size, Mark mark);
// The mark of bytes that a thread reads. It is empty if all are written.
Mark mark_of_bytes(Warp& warp, const Instruction& instruction, int lane, const Region& region, uint32_t offset,
                   uint32_t size);

}  // namespace ulpscope::ptx
