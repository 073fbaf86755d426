#pragma once

// Every buffer and variable lies in the middle of a slot of the address space that is its own and far larger than it
// is. So an address names the object that it was derived from, even when it has strayed out of that object.

#include <cstddef>
#include <cstdint>

namespace ulpscope::ptx {

// Global memory: the launch's buffers from slot 1 on, then a workspace, and the variables of the module.
inline constexpr int kGlobalSlotBits = 40;
inline constexpr size_t kFirstVariableSlot = 1 << 16;
// Offsets have 32 bits.
inline constexpr uint64_t kLargestBuffer = UINT32_MAX;

// The other spaces have slots in one window of the generic space. Addresses of shared and constant memory must fit 32
// bits, so those come first.
inline constexpr int kWindowSlotBits = 20;
inline constexpr size_t kFirstLocalSlot = size_t{1} << (32 - kWindowSlotBits);
inline constexpr uint64_t kWindow = uint64_t{1} << (kGlobalSlotBits - 1);
inline constexpr size_t kWindowSlots = kWindow >> kWindowSlotBits;
// Also the most local memory that a GPU gives to a thread.
inline constexpr int64_t kLargestWindowed = int64_t{1} << (kWindowSlotBits - 1);

constexpr uint64_t global_address(size_t slot) { return (2 * slot + 1) << (kGlobalSlotBits - 1); }
constexpr uint64_t window_address(size_t slot) { return (2 * slot + 1) << (kWindowSlotBits - 1); }
constexpr uint64_t function_address(size_t function) { return kWindow / 2 + 16 * function; }

// A driver provides this for cooperative launches.
inline constexpr uint64_t kGridWorkspace = global_address(kFirstVariableSlot);
inline constexpr int64_t kGridWorkspaceBytes = 8;

}  // namespace ulpscope::ptx
