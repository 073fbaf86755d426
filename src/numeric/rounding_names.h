#pragma once

#include <array>
#include <string_view>

namespace ulpscope {

// As users type them, in the order of RoundingMode.
inline constexpr std::array<std::string_view, 3> kRoundingModeNames = {"nearest_even", "nearest_away", "toward_zero"};

}  // namespace ulpscope
