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

// What is known of each byte; see unwritten.h. The other values are copies too, and are a mask of the unknown bits.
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
  // Such as `buffer "x"`.
  std::string name;
  // For messages. A variable has no shape.
  int element_bytes = 0;
  Shape shape;
  std::span<std::byte> data;
  // Empty if all of it is written.
  std::vector<ByteState> states;
  // Whether kernels also reach it at the address that `data` has on the host, which is then a multiple of 16.
  bool is_host_visible = false;
  bool is_freed = false;
  // Whether the launch is expected to write it. A wrong guess only costs time; see grid.h.
  bool may_change = false;
  // Whether unknown values may be stored here, as long as nothing uses them; and the story of the first such value.
  bool is_scratch = false;
  std::string first_unknown;
};

// By their slots (addresses.h). Some may be null.
using GlobalMemory = std::vector<Allocation*>;

// What the host has given some constant variables, by their slots.
using GivenConstants = std::map<size_t, std::span<const std::byte>>;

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
  // Where it starts among the shared memories of the cluster.
  uint32_t shared_offset = 0;
  // Null unless the allocation may change.
  Footprint* footprint = nullptr;
  // One of these.
  Allocation* allocation = nullptr;
  const Variable* variable = nullptr;
  // Null unless it is the shared memory of another block.
  Block* owner = nullptr;

  // Such as `shared variable "tile"`.
  std::string name() const;
  // Such as `byte 12 of buffer "x" (element [0, 3])`.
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
  // Takes in another thread's footprints. Returns whether one of the two wrote a byte that the other touched.
  bool absorb(GlobalView& other);

 private:
  const Region& host_region_at(uint64_t address) const;

  std::vector<Region> slots_;
  // In the order of their addresses.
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
  // The threads have entered a function that has this variable.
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

  // These take an address of shared memory, generic or not. The first gives the same place in another block.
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

// Such as "[2, 7]".
std::string element_text(int64_t index, const Shape& shape);

}  // namespace ulpscope::ptx
