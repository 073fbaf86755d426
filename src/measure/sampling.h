#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ulpscope {

// A fixed, well-mixed number for `seed`, so that samples are irregular and yet the same on every run.
constexpr uint64_t scramble(uint64_t seed) {
  seed = (seed + 1) * 0x9E3779B97F4A7C15;
  seed = (seed ^ (seed >> 32)) * 0xD6E8FEB86659FD93;
  return seed ^ (seed >> 32);
}

// Returns a stratified sample of up to `count` increasing indices below `size`, one from each of that many equal
// ranges.
std::vector<int64_t> spread_indices(int64_t size, int64_t count);

// Returns the lower median, or 0 if there are no values. It reorders the values.
double median(std::span<double> values);

}  // namespace ulpscope
