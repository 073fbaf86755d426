#pragma once

// The bytes that kernels work on.

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ptx/machine/footprint.h"
#include "ptx/program/addresses.h"
#include "ptx/program/program.h"
#include "tensor/shape.h"

namespace ulpscope::ptx {

// What is known of each byte; see unwritten.h. The other values are copies too, and are a mask of the unknown bits.
enum class ByteState : uint8_t { written = 0, copy_of_unwritten = 0xA5, unwritten = 0xFF };

constexpr bool is_copy(ByteState state) { return state != ByteState::written && state != ByteState::unwritten; }
constexpr uint8_t unknown_bits(ByteState state) {
  return state == ByteState::copy_of_unwritten ? 0xFF : static_cast<uint8_t>(state);
}
constexpr ByteState state_of_copy(uint8_t unknown) {
  return unknown == 0xFF ? ByteState::copy_of_unwritten : ByteState{unknown};
}

// An access to a byte that is being watched.
struct Sighting {
  Turn turn;
  bool writes = false;
  bool is_plain = true;
  // Such as "thread (1, 0, 0) of block (0, 0, 0)", and "softmax.ptx:41".
  std::string thread;
  std::string place;
};

// A buffer of the launch, or a variable in global memory.
struct Allocation {
  // Such as `buffer "x"`.
  std::string name;
  // For messages. A variable has no shape.
  int element_bytes = 0;
  Shape shape;
  std::vector<std::byte> data;
  // Empty if all of it is written.
  std::vector<ByteState> states;
  // Whether the pass is expected to write it. A wrong guess only costs time; see grid.h.
  bool may_change = true;
  // A run that meets a fault is repeated to see who else touches the byte, so that other runs need not keep track.
  std::optional<uint64_t> watched_byte;
  std::vector<Sighting> sightings;
  // Whether unknown values may be stored here, as long as nothing uses them; and the story of the first such value.
  bool is_scratch = false;
  std::string first_unknown;
};

// By their slots (addresses.h).
using GlobalMemory = std::map<size_t, Allocation*>;

// What the host has copied to the start of some constant variables, by their slots.
using GivenConstants = std::map<size_t, std::vector<std::byte>>;

// Those of the allocations that may change.
using Footprints = std::map<const Allocation*, Footprint>;

// An allocation or a variable, as one block sees it.
struct Region {
  std::byte* data = nullptr;
  // Null if all of it is written, or if nobody asks.
  ByteState* states = nullptr;
  // Its address in its own space.
  uint64_t base = 0;
  uint64_t size = 0;
  // Generic for a slot with nothing in it.
  Space space = Space::generic;
  // In local memory, from one thread's copy to the next.
  uint32_t stride = 0;
  uint32_t shared_offset = 0;
  // Null unless the allocation may change.
  Footprint* footprint = nullptr;
  // One of these.
  Allocation* allocation = nullptr;
  const Variable* variable = nullptr;

  // Such as `shared variable "tile"`.
  std::string name() const;
  // Such as `byte 12 of buffer "x" (element [0, 3])`.
  std::string place(int64_t offset) const;
};

// What is fixed for one launch of a kernel.
struct MemoryPlan {
  const Program& program;
  const GlobalMemory& global;
  // Laid out as Program::variables says.
  const std::vector<std::byte>& parameters;
  const GivenConstants& constants;
  int threads;
  uint32_t dynamic_shared;
  bool checks_faults;
  Footprints& footprints;
};

class BlockMemory {
 public:
  explicit BlockMemory(const MemoryPlan& plan);
  BlockMemory(const BlockMemory&) = delete;
  BlockMemory& operator=(const BlockMemory&) = delete;

  void start_block();
  // The threads have entered a function that has this variable.
  void forget_local(size_t local, int first_thread, LaneMask lanes);

  // The region whose slot holds a generic address.
  const Region& region_at(uint64_t address) const {
    if (const size_t slot = address >> kGlobalSlotBits; slot > 0) {
      return slot < kFirstVariableSlot ? region_in(buffers_, slot) : region_in(globals_, slot - kFirstVariableSlot);
    }
    const size_t slot = (address - kWindow) >> kWindowSlotBits;
    return slot < kFirstLocalSlot ? region_in(variables_, slot) : region_in(locals_, slot - kFirstLocalSlot);
  }
  size_t shared_bytes() const { return shared_.size(); }

 private:
  static const Region& region_in(const std::vector<Region>& regions, size_t index) {
    static constexpr Region kNothing;
    return index < regions.size() ? regions[index] : kNothing;
  }

  void map_global(size_t slot, Allocation& allocation, Footprints& footprints);

  const Program& program_;
  std::vector<std::byte> shared_, local_, read_only_;
  std::vector<ByteState> shared_states_, local_states_;
  std::vector<Region> buffers_, globals_, variables_, locals_;
};

// Such as "[2, 7]".
std::string element_text(int64_t index, const Shape& shape);

}  // namespace ulpscope::ptx
