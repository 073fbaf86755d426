#pragma once

#include <cstddef>
#include <memory>

#include "base/function_ref.h"

namespace ulpscope {

// No single value of an evaluation may be larger than this.
inline constexpr size_t kMaxBufferBytes = size_t{16} << 30;

// Returns uninitialised memory, aligned for any SIMD vector. Throws if `size` exceeds kMaxBufferBytes.
//
// An evaluation frees and allocates large blocks of a few sizes at a high rate. The C library hands such blocks back to
// the kernel, and faulting them in again costs more than most operators do, so a bounded amount is kept for reuse.
//
// Once the buffers in use fill the budget, large ones are mapped from temporary files, which the system can write out.
std::shared_ptr<std::byte> allocate_buffer(size_t size);

// Hands the memory that the process has freed back to the system, with the buffers that were kept for reuse.
void release_freed_memory();

// The bytes of memory that buffers may take. Caches size themselves by it. No result depends on it.
size_t memory_budget();
// Memory belongs to the process, so while several threads ask for a budget, the smallest holds for all.
void with_memory_budget(size_t bytes, FunctionRef<void()> body);

}  // namespace ulpscope
