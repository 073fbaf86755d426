#pragma once

// What a weight's name says about it, in whatever convention.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/trace.h"

namespace ulpscope {

inline constexpr std::string_view kEmbeddingRole = "embedding";
inline constexpr std::string_view kHeadRole = "head";

// Where a weight belongs in the model. Each field is empty if the name does not say.
struct WeightPlace {
  std::string layer;
  std::string expert;
  // The role is a word such as "query" or "gate".
  std::string_view role;
};

// A piece, as in "qkv.weight[0:512]", has its role or its expert from its position among the pieces of its whole.
std::vector<WeightPlace> places_of(std::span<const NamedTensor> weights);

// Returns "layer", "role" or "expert" if both places have that field and differ in it. Otherwise the result is empty.
std::string_view conflict_between(const WeightPlace& a, const WeightPlace& b);

}  // namespace ulpscope
