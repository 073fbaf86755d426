#pragma once

// Guesses the order of a dump that has lost it, as safetensors files and most folders have.

#include <span>
#include <string_view>
#include <vector>

namespace ulpscope {

// Returns the indices of the names in the order in which a network usually computes them: embeddings, layers by number
// with attention before the MLP, and then the head. Each module comes after its parts. The order is a guess, and
// decides no verdict.
std::vector<size_t> usual_order(std::span<const std::string_view> names);

}  // namespace ulpscope
