#pragma once

// For dumps that have lost their order, as safetensors files and most folders have.

#include <span>
#include <string_view>
#include <vector>

namespace ulpscope {

// The indices of the names in the order in which a network usually computes them: embeddings, layers by number with
// attention before the MLP, then the head; and each module after its parts. It is a guess, and decides no verdict.
std::vector<size_t> usual_order(std::span<const std::string_view> names);

}  // namespace ulpscope
