#pragma once

// A warp's access to memory. All fault checks on memory are made here.

#include <array>
#include <cstddef>
#include <cstdint>

#include "ptx/machine/block.h"

namespace ulpscope::ptx {

enum class Use : uint8_t { reads, writes, updates };

struct AccessRequest {
  Use use;
  Space space;
  // In bytes, for each lane.
  uint32_t size;
  uint32_t alignment = size;
  // Which of the instruction's sources has the addresses.
  int source = 0;
};

class Access {
 public:
  // Takes the first of `lanes`, and those of the others that lie in the same buffer or variable. Raises a fault if the
  // first is out of bounds or misaligned.
  Access(Warp& warp, const Instruction& instruction, const AccessRequest& request, LaneMask lanes);

  LaneMask lanes() const { return lanes_; }
  const Region& region() const { return *region_; }
  // Whether all 32 lanes take part, each right after the one before.
  bool is_dense() const { return is_dense_; }
  // Whether all 32 take part, and have one address.
  bool is_uniform() const { return is_uniform_; }
  // Whether the LaneTools may gather at the offsets.
  bool can_gather() const { return lanes_ == kAllLanes && region_->size <= INT32_MAX; }
  const uint32_t* offsets() const { return offsets_.data(); }
  std::byte* data(int lane) const { return region_->data + offsets_[lane]; }

  // Before the bytes are read. Returns the lanes for which some are unknown.
  LaneMask note_read() const;
  Mark mark(int lane) const;
  // The same where that is a fault at once. `use` completes "The value ...".
  void note_read_of_known(std::string_view use) const;

  // After they are written. `unchanged` are the lanes that wrote what was there.
  void note_write(LaneMask unchanged = 0, bool is_in_flight = false) const;
  // After that, for a lane that wrote unknown bytes.
  void write_mark(int lane, Mark mark) const;

 private:
  [[noreturn]] void report_address(int lane, uint64_t address, uint64_t base) const;
  [[noreturn]] void report_race(const Race& race) const;
  SharedAccess shared_access(uint32_t time) const;
  void note_global(bool writes, LaneMask excused) const;
  [[noreturn]] void report_global_race(Footprint::Conflict conflict, bool writes) const;
  LaneMask unknown_lanes() const;
  template <typename Visit>
  void for_each_place(Visit visit) const;
  void look_for_watched_byte(bool writes) const;

  alignas(64) std::array<uint32_t, kWarpSize> offsets_;
  Warp& warp_;
  const Instruction& instruction_;
  AccessRequest request_;
  const Region* region_;
  Strength strength_;
  LaneMask lanes_;
  bool is_dense_;
  bool is_uniform_;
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

}  // namespace ulpscope::ptx
