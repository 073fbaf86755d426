#pragma once

// Every buffer and variable lies in the middle of a slot of the address space that is its own and far larger than it
// is. So an address names the object that it was derived from, even when it has strayed out of that object.

#include <cstddef>
#include <cstdint>

namespace ulpscope::ptx {

// The slots of global memory start above 2^48, where a host has no memory of its own.
inline constexpr int kGlobalSlotBits = 40;
inline constexpr size_t kFirstGlobalSlot = 256;
inline constexpr size_t kMostGlobalSlots = 1 << 20;
// An offset into a buffer has 32 bits, which limits the buffer's size.
inline constexpr uint64_t kLargestBuffer = UINT32_MAX;

// The other spaces have slots in one window of the generic space. Addresses of shared and constant memory must fit 32
// bits, so those come first. Triton gives local memory such addresses too, so half of those slots are left for it.
inline constexpr int kWindowSlotBits = 20;
inline constexpr size_t kFirstLocalSlot = size_t{1} << (31 - kWindowSlotBits);
inline constexpr uint64_t kWindow = uint64_t{1} << (kGlobalSlotBits - 1);
inline constexpr size_t kWindowSlots = kWindow >> kWindowSlotBits;
// The size limit of a variable in the window. It is also the most local memory that a GPU gives to a thread.
inline constexpr int64_t kLargestWindowed = int64_t{1} << (kWindowSlotBits - 1);

// The low bits of a shared variable's address are those that it has on a GPU, since alignment, swizzles and matrix
// descriptors go by them. The system keeps the first bytes for itself.
inline constexpr int64_t kReservedSharedBytes = 1024;
inline constexpr uint32_t kSharedAddressBits = (1 << 18) - 1;

constexpr uint64_t global_address(size_t slot) { return (2 * (kFirstGlobalSlot + slot) + 1) << (kGlobalSlotBits - 1); }
// Returns the slot of a global address. Any other address gives a slot far beyond those in use.
constexpr size_t global_slot(uint64_t address) { return (address >> kGlobalSlotBits) - kFirstGlobalSlot; }
constexpr uint64_t window_address(size_t slot) { return (2 * slot + 1) << (kWindowSlotBits - 1); }
constexpr uint64_t function_address(size_t function) { return kWindow / 2 + 16 * function; }

// The workspace for a barrier across the grid, which a driver provides for cooperative launches.
inline constexpr uint64_t kGridWorkspace = global_address(0);
inline constexpr int64_t kGridWorkspaceBytes = 8;

}  // namespace ulpscope::ptx
