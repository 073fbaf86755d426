#pragma once

#include <cstdint>
#include <string>

#include "base/bytes.h"
#include "tensor/tensor.h"

namespace ulpscope {

// The highest compression ratio that deflate can achieve: 258 bytes from two bits.
inline constexpr uint64_t kMaxDeflateRatio = 1032;

// The `size` bytes that a raw deflate stream holds, as a u8 vector that can be read in pieces and in any order. A read
// that reaches the end checks `crc`. Damage is found while reading, so its message starts with `where`.
Tensor inflated(Bytes stream, uint64_t size, uint32_t crc, std::string where);

}  // namespace ulpscope
