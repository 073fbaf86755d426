#pragma once

// Flags on nodes that ONNX has no attribute for. They change no exact result, and an export leaves them out.

#include <string_view>

namespace ulpscope {

// On Gemm and Conv: a running sum starts from the bias, where it would otherwise be added in an epilogue.
inline constexpr std::string_view kSumsFromBias = "_sums_from_bias";
// On the gathers and scatters: a negative index is an error, and does not count from the end.
inline constexpr std::string_view kNoNegativeIndices = "_no_negative_indices";

constexpr bool is_own_attribute(std::string_view name) { return name.starts_with('_'); }

}  // namespace ulpscope
