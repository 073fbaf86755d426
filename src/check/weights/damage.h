#pragma once

// GPTQ and quantisers with an importance matrix do not take the nearest level, so single weights prove nothing. Their
// errors are still even from one group of weights to the next, and damage is not.

#include <cstdint>
#include <optional>
#include <span>

#include "check/weights/levels.h"

namespace ulpscope {

// Returns the row-major index of the start of a line, or of a run of 32 weights in a line, that has lost its values.
std::optional<int64_t> find_damage(std::span<const float> model, std::span<const float> port, MatrixLines lines);

// Returns the first index of a row or a column whose errors are not those of rounding to a grid: they correlate with
// its weights, have a mean, or are as large as its weights where those of the others are small.
std::optional<int64_t> find_biased_line(std::span<const float> model, std::span<const float> port, int64_t columns);

}  // namespace ulpscope
