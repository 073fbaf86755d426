#pragma once

// Tracks unwritten bytes in memory that the host also writes, where the interpreter cannot see it. Such memory starts
// as a pattern that no computation gives, and counts as unwritten for as long as it holds that pattern.

#include <cstddef>
#include <span>
#include <vector>

#include "ptx/machine/memory.h"

namespace ulpscope::ptx {

// The pattern is a NaN in f16, bf16, f32 and f64.
void fill_with_poison(std::span<std::byte> bytes);

// Returns byte states in which each aligned run of `run` bytes (2, 4 or 8) that holds the pattern is unwritten. The
// result is empty if there is no such run.
std::vector<ByteState> states_by_poison(std::span<const std::byte> bytes, size_t run);

}  // namespace ulpscope::ptx
