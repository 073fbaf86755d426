#include "device/device_memory.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

#include "base/error.h"
#include "base/kernel_fault.h"

namespace ulpscope::ptx {
namespace {

// This is the alignment that cudaMalloc promises.
constexpr std::align_val_t kAllocationAlignment{256};
// Only so many freed allocations are remembered, since each slot adds to the time of every launch.
constexpr size_t kMostRemembered = 256;

void check_size(const Allocation& allocation, size_t size) {
  if (size > kLargestBuffer) fail("{} has 4 GiB or more, which is too much for the interpreter.", allocation.name);
}

}  // namespace

// The first slot is that of the grid's workspace.
DeviceMemory::DeviceMemory() { reserve(1); }

size_t DeviceMemory::reserve(size_t count) {
  const size_t first = table_.size();
  require(first + count <= kMostGlobalSlots, "the interpreter takes at most {} buffers and variables at once.",
          kMostGlobalSlots);
  table_.resize(first + count);
  entries_.resize(first + count);
  return first;
}

size_t DeviceMemory::free_slot() {
  if (free_slots_.empty()) return reserve(1);
  const size_t slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

Allocation& DeviceMemory::enter(size_t slot, Entry entry) {
  clear(slot);
  entries_[slot] = std::make_unique<Entry>(std::move(entry));
  Allocation& allocation = *(table_[slot] = &entries_[slot]->allocation);
  if (allocation.is_host_visible) on_host_[address_of(allocation.data.data())] = slot;
  return allocation;
}

Allocation& DeviceMemory::put(size_t slot, Allocation description, size_t size) {
  check_size(description, size);
  const std::shared_ptr<std::byte> storage(static_cast<std::byte*>(::operator new(size, kAllocationAlignment)),
                                           [](std::byte* bytes) { ::operator delete(bytes, kAllocationAlignment); });
  description.data = {storage.get(), size};
  std::ranges::fill(description.data, std::byte{0});
  return enter(slot, {std::move(description), storage});
}

void DeviceMemory::clear(size_t slot) {
  if (table_[slot] != nullptr && table_[slot]->is_host_visible) on_host_.erase(address_of(table_[slot]->data.data()));
  table_[slot] = nullptr;
  entries_[slot].reset();
}

Address DeviceMemory::allocate(Allocation description, size_t size) {
  const size_t slot = free_slot();
  Allocation& allocation = put(slot, std::move(description), size);
  std::ranges::fill(allocation.data, kUnwrittenByte);
  allocation.states.assign(size, ByteState::unwritten);
  return global_address(slot);
}

Address DeviceMemory::map_host(Allocation allocation) {
  // An access that is aligned on the host must be so on the device, so the allocation starts at a multiple of 16.
  const size_t lead = address_of(allocation.data.data()) % 16;
  allocation.data = {allocation.data.data() - lead, allocation.data.size() + lead};
  if (lead != 0) allocation.shape.clear();
  if (!allocation.states.empty()) allocation.states.insert(allocation.states.begin(), lead, ByteState::written);
  allocation.is_host_visible = true;
  check_size(allocation, allocation.data.size());
  const size_t slot = free_slot();
  enter(slot, {std::move(allocation)});
  return global_address(slot) + lead;
}

std::byte* DeviceMemory::show_to_host(Address address) {
  Allocation& allocation = *table_[global_slot(address)];
  allocation.is_host_visible = true;
  // The host's own writes cannot be followed.
  allocation.states = {};
  on_host_[address_of(allocation.data.data())] = global_slot(address);
  return allocation.data.data();
}

void DeviceMemory::free(size_t slot, bool remembers) {
  if (remembers) {
    enter(slot, {{.name = table_[slot]->name, .is_freed = true}});
    freed_.push_back(slot);
    if (freed_.size() <= kMostRemembered) return;
    slot = freed_.front();
    freed_.pop_front();
  }
  clear(slot);
  free_slots_.push_back(slot);
}

DeviceMemory::Place DeviceMemory::find(Address address) const {
  if (const size_t slot = global_slot(address); slot < table_.size())
    return {table_[slot], address - global_address(slot), slot};
  const auto after = on_host_.upper_bound(address);
  if (after == on_host_.begin()) return {};
  const auto [start, slot] = *std::prev(after);
  return address - start < std::max<size_t>(table_[slot]->data.size(), 1) ? Place{table_[slot], address - start, slot}
                                                                          : Place();
}

DeviceMemory::Range DeviceMemory::range(Address address, size_t size) const {
  const auto [allocation, offset, slot] = find(address);
  if (allocation == nullptr) {
    if (address == 0 || address >> kGlobalSlotBits >= kFirstGlobalSlot)
      fail("{:#x} is the address of no memory.", address);
    return {reinterpret_cast<std::byte*>(address)};  // NOLINT(performance-no-int-to-ptr): it came from a pointer.
  }
  if (allocation->is_freed) fail("{} has been freed.", allocation->name);
  if (offset > allocation->data.size() || size > allocation->data.size() - offset) {
    fail("{} bytes from byte {} on do not fit {}, which has {}.", size, static_cast<int64_t>(offset), allocation->name,
         allocation->data.size());
  }
  const std::span<ByteState> states = allocation->states;
  return {allocation->data.data() + offset, allocation, states.empty() ? states : states.subspan(offset, size)};
}

int64_t DeviceMemory::count_unwritten(Address address, size_t size) const {
  return std::ranges::count(range(address, size).states, ByteState::unwritten);
}

void DeviceMemory::copy(Address to, Address from, size_t size) {
  if (size == 0) return;
  const Range source = range(from, size);
  const Range target = range(to, size);
  const bool has_unknown = !source.states.empty() && !source.allocation->first_unknown.empty() &&
                           std::ranges::any_of(source.states, is_copy);
  if (has_unknown && target.states.empty()) {
    throw KernelFault(fault_word(FaultKind::unwritten_read),
                      source.allocation->first_unknown + " The host then reads such a value.");
  }
  std::memmove(target.data, source.data, size);
  if (target.states.empty()) return;
  if (source.states.empty()) {
    std::ranges::fill(target.states, ByteState::written);
  } else {
    std::memmove(target.states.data(), source.states.data(), size);
  }
  if (has_unknown && target.allocation->first_unknown.empty())
    target.allocation->first_unknown = source.allocation->first_unknown;
}

void DeviceMemory::fill(Address to, std::byte value, size_t size) {
  if (size == 0) return;
  const Range target = range(to, size);
  std::fill_n(target.data, size, value);
  std::ranges::fill(target.states, ByteState::written);
}

void DeviceMemory::require_written(Address address, size_t size, std::string_view user) const {
  const Range source = range(address, size);
  if (is_all_written(source.states)) return;
  const auto found = std::ranges::find_if(source.states, [](ByteState state) { return state != ByteState::written; });
  throw KernelFault(fault_word(FaultKind::unwritten_read),
                    is_copy(*found)
                        ? fmt::format("{} {} then reads such a value.", source.allocation->first_unknown, user)
                        : fmt::format("{} reads byte {} of {}, which nothing has written.", user,
                                      &*found - source.allocation->states.data(), source.allocation->name));
}

}  // namespace ulpscope::ptx
