#pragma once

// The fast paths of bitnet-w2a8. Weights are int8 and row-major, in whole tiles, and any alignment will do.

#include <cstddef>
#include <cstdint>

namespace ulpscope::w2a8 {

inline constexpr int64_t kTileRows = 16;
inline constexpr int64_t kTileColumns = 32;
// A code times an activation is at most 3 * 128, so no sum of this many leaves an int32.
inline constexpr int64_t kMaxColumns = int64_t{1} << 22;

// Returns whether every weight had a code.
bool pack(const std::byte* weights, int64_t rows, int64_t columns, std::byte* packed);
void unpack(const std::byte* packed, int64_t rows, int64_t columns, std::byte* weights);

// sums[n] is the sum of weight[n][k] * activations[k].
void multiply(const std::byte* packed, int64_t rows, int64_t columns, const int8_t* activations, int32_t* sums);

}  // namespace ulpscope::w2a8
