#pragma once

#include <cstddef>
#include <memory>

namespace ulpscope {

// No single value of an evaluation may be larger than this.
inline constexpr size_t kMaxBufferBytes = size_t{16} << 30;

// Uninitialised memory, aligned for any SIMD vector. Throws past the limit above.
//
// An evaluation frees and allocates large blocks of a few sizes at a high rate. The C library hands such blocks back to
// the kernel, and faulting them in again costs more than most operators do, so a bounded amount is kept for reuse.
std::shared_ptr<std::byte> allocate_buffer(size_t size);

}  // namespace ulpscope
