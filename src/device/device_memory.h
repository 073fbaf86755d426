#pragma once

// The global memory of a Device, as its host sees it.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "ptx/machine/memory.h"

namespace ulpscope::ptx {

using Address = uint64_t;

// What unwritten memory holds. It is a NaN in most formats.
inline constexpr std::byte kUnwrittenByte{0xFF};

class DeviceMemory {
 public:
  struct Place {
    // This is null for an address that is not the device's. Otherwise the offset may still be out of bounds.
    Allocation* allocation = nullptr;
    uint64_t offset = 0;
    size_t slot = 0;
  };

  DeviceMemory();

  // Allocates memory that starts unwritten. The description's data and states are ignored.
  Address allocate(Allocation description, size_t size);
  // Maps memory that the caller owns, and keeps alive until it is freed. It becomes visible at the host's addresses
  // too.
  Address map_host(Allocation allocation);
  // Makes an allocation visible at the host's addresses, and returns its start there.
  std::byte* show_to_host(Address address);
  // Frees an allocation. With `remembers`, its name is kept for a while, so that a use after free is reported as one.
  void free(size_t slot, bool remembers);

  Place find(Address address) const;
  // These take the host's own addresses too. They throw an Error for a range that leaves its allocation, and a
  // KernelFault if an unknown value would reach the host.
  void copy(Address to, Address from, size_t size);
  // How many bytes of the range nothing has written to. Those of the host all count as written.
  int64_t count_unwritten(Address address, size_t size) const;
  void fill(Address to, std::byte value, size_t size);
  // Throws a KernelFault unless all of the range is written. `user` is the subject of the message.
  void require_written(Address address, size_t size, std::string_view user) const;

  // The rest is for the Device, whose variables have fixed slots.
  const GlobalMemory& table() const { return table_; }
  size_t reserve(size_t count);
  // Allocates memory in a given slot, filled with zeros.
  Allocation& put(size_t slot, Allocation description, size_t size);
  void clear(size_t slot);

 private:
  struct Entry {
    Allocation allocation;
    std::shared_ptr<std::byte> storage;
  };

  struct Range {
    std::byte* data;
    // This is null for the host's own memory.
    Allocation* allocation;
    // This is empty if the allocation keeps no byte states.
    std::span<ByteState> states;
  };

  size_t free_slot();
  Allocation& enter(size_t slot, Entry entry);
  Range range(Address address, size_t size) const;

  std::vector<std::unique_ptr<Entry>> entries_;
  GlobalMemory table_;
  std::vector<size_t> free_slots_;
  std::deque<size_t> freed_;
  // The slots of the allocations that are visible at the host's addresses, keyed by those addresses.
  std::map<Address, size_t> on_host_;
};

inline Address address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

}  // namespace ulpscope::ptx
