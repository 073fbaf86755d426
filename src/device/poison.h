#pragma once

// Memory that the host also writes, unseen. It starts as a pattern that no computation gives, and counts as unwritten
// for as long as it holds that.

#include <cstddef>
#include <span>
#include <vector>

#include "ptx/machine/memory.h"

namespace ulpscope::ptx {

// The pattern is a NaN in f16, bf16, f32 and f64.
void fill_with_poison(std::span<std::byte> bytes);

// Only whole aligned runs of 2, 4 or 8 bytes count. Empty if there is none.
std::vector<ByteState> states_by_poison(std::span<const std::byte> bytes, size_t run);

}  // namespace ulpscope::ptx
