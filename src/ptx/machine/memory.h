#pragma once

// The bytes that kernels work on.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "ptx/machine/footprint.h"
#include "ptx/program/addresses.h"
#include "ptx/program/program.h"
#include "tensor/shape.h"

namespace ulpscope::ptx {

class Block;
struct KernelLaunch;

// What is known of each byte; see unwritten.h. Any value without a name here also stands for a copy of unknown data,
// and is the mask of its unknown bits.
enum class ByteState : uint8_t { written = 0, copy_of_unwritten = 0xA5, unwritten = 0xFF };

constexpr bool is_copy(ByteState state) { return state != ByteState::written && state != ByteState::unwritten; }
constexpr uint8_t unknown_bits(ByteState state) {
  return state == ByteState::copy_of_unwritten ? 0xFF : static_cast<uint8_t>(state);
}
constexpr ByteState state_of_copy(uint8_t unknown) {
  return unknown == 0xFF ? ByteState::copy_of_unwritten : ByteState{unknown};
}

bool is_all_written(std::span<const ByteState> states);

// A buffer or a variable in global memory.
struct Allocation {
  // What messages call it, such as `buffer "x"`.
  std::string name;
  // The element size and shape let messages name an element. A variable has no shape.
  int element_bytes = 0;
  Shape shape;
  std::span<std::byte> data;
  // The state of each byte, or empty if all bytes are written.
  std::vector<ByteState> states;
  // Whether kernels also reach it at the address that `data` has on the host, which is then a multiple of 16.
  bool is_host_visible = false;
  bool is_freed = false;
  // Whether the launch is expected to write it. A wrong guess only costs time; see grid.h.
  bool may_change = false;
  // Whether unknown values may be stored here, as long as nothing uses them. `first_unknown` is the fault message for
  // the first such value.
  bool is_scratch = false;
  std::string first_unknown;
};

// The allocations, indexed by slot (addresses.h). Some may be null.
using GlobalMemory = std::vector<Allocation*>;

// What the host has given some constant variables, by their slots.
using GivenConstants = std::map<size_t, std::span<const std::byte>>;

// An allocation or a variable, as one block sees it.
struct Region {
  std::byte* data = nullptr;
  // The state of each byte. It is null if all bytes are written, or if faults are not checked.
  ByteState* states = nullptr;
  // Its address in its own space.
  uint64_t base = 0;
  uint64_t size = 0;
  // The space is generic for a slot with nothing in it.
  Space space = Space::generic;
  // The distance from one thread's copy of a local variable to the next.
  uint32_t stride = 0;
  // Where it starts among the shared memories of the cluster.
  uint32_t shared_offset = 0;
  // This is null unless the allocation may change.
  Footprint* footprint = nullptr;
  // At most one of these two is set.
  Allocation* allocation = nullptr;
  const Variable* variable = nullptr;
  // The block whose shared memory this is, if that is another block. Otherwise it is null.
  Block* owner = nullptr;

  // Returns a name such as `shared variable "tile"`.
  std::string name() const;
  // Returns a location such as `byte 12 of buffer "x" (element [0, 3])`.
  std::string place(int64_t offset) const;
};

inline constexpr Region kNoRegion;

// Global memory as the blocks of one CPU thread see it.
class GlobalView {
 public:
  explicit GlobalView(const GlobalMemory& memory);
  GlobalView(const GlobalView&) = delete;
  GlobalView& operator=(const GlobalView&) = delete;

  const Region& region_at(uint64_t address) const {
    const size_t slot = global_slot(address);
    return slot < slots_.size() ? slots_[slot] : host_region_at(address);
  }
  Signals& signals() { return signals_; }
  // Merges the footprints of another CPU thread into these. Returns whether one of the two wrote a byte that the other
  // touched.
  bool absorb(GlobalView& other);

 private:
  const Region& host_region_at(uint64_t address) const;

  std::vector<Region> slots_;
  // The regions that are visible at the host's addresses, sorted by address.
  std::vector<Region> on_host_;
  std::deque<Footprint> footprints_;
  Signals signals_;
};

// How far apart the shared memories of a cluster's blocks lie. 0 if the kernel has none.
size_t shared_stride(const KernelLaunch& launch);

class BlockMemory {
 public:
  BlockMemory(const KernelLaunch& launch, const GlobalView& global, int rank);
  BlockMemory(const BlockMemory&) = delete;
  BlockMemory& operator=(const BlockMemory&) = delete;

  // Called for each block of a cluster in the order of their ranks. `owner` is null for this one.
  void add_neighbour(const BlockMemory& neighbour, Block* owner);
  void start_block();
  // Marks a local variable as unwritten, for lanes that have just entered its function.
  void forget_local(size_t local, int first_thread, LaneMask lanes);

  // The region whose slot holds a generic address.
  const Region& region_at(uint64_t address) const {
    if (address - kWindow >= kWindow) return global_.region_at(address);
    const size_t slot = (address - kWindow) >> kWindowSlotBits;
    return slot < kFirstLocalSlot ? region_in(variables_, slot) : region_in(locals_, slot - kFirstLocalSlot);
  }
  // The shared variable at an address that has only its kSharedAddressBits.
  const Region& shared_region_at(uint32_t address) const;

  // Zeros that stand for whatever a waived access out of bounds would reach.
  const Region& spare_region(uint32_t size);

  // These take an address of shared memory, generic or not. address_in returns the same place in the block of another
  // rank, and rank_of the rank of the block that the address is in.
  uint64_t address_in(int rank, uint64_t address) const;
  int rank_of(uint64_t address) const;

 private:
  static const Region& region_in(const std::vector<Region>& regions, size_t index) {
    return index < regions.size() ? regions[index] : kNoRegion;
  }

  const GlobalView& global_;
  int rank_;
  // How many slots the block's own variables take. Those of each block of its cluster follow.
  size_t own_slots_;
  std::vector<std::byte> shared_, local_, read_only_;
  std::vector<ByteState> shared_states_, local_states_;
  std::vector<Region> variables_, locals_;
  std::vector<std::byte> spare_bytes_;
  Region spare_;
};

// Returns the position of an element as text, such as "[2, 7]".
std::string element_text(int64_t index, const Shape& shape);

}  // namespace ulpscope::ptx
