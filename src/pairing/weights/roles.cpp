#include "pairing/weights/roles.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include "base/text.h"

namespace ulpscope {
namespace {

using RoleRule = std::pair<std::string_view, std::string_view>;

constexpr auto kRoleWords = std::to_array<RoleRule>({
    // clang-format off
    {"q", "query"}, {"wq", "query"}, {"query", "query"}, {"k", "key"}, {"wk", "key"}, {"key", "key"},
    {"v", "value"}, {"wv", "value"}, {"value", "value"}, {"qkv", "query"}, {"qkv", "key"}, {"qkv", "value"},
    {"o", "output"}, {"wo", "output"}, {"gate", "gate"}, {"up", "up"}, {"down", "down"},
    // clang-format on
});

// These are the names in `transformers` and llama.cpp whose single words do not give the role.
constexpr auto kRoleGlobs = std::to_array<RoleRule>({
    // clang-format off
    {"blk.*.attn_output.*", "output"},
    {"*.input_layernorm.*", "attention's norm"}, {"blk.*.attn_norm.*", "attention's norm"},
    {"*.post_attention_layernorm.*", "MLP's norm"}, {"blk.*.ffn_norm.*", "MLP's norm"},
    {"*embed_tokens.weight", kEmbeddingRole}, {"token_embd.weight", kEmbeddingRole},
    {"lm_head.weight", kHeadRole}, {"output.weight", kHeadRole},
    // clang-format on
});

std::string_view whole_name(const NamedTensor& weight) {
  return std::string_view(weight.name).substr(0, weight.name.find('['));
}

std::vector<std::string_view> words_of(std::string_view name) {
  std::vector<std::string_view> words;
  for (size_t first = 0; first < name.size(); first += words.back().size() + 1)
    words.push_back(name.substr(first, name.find_first_of("._/", first) - first));
  return words;
}

// Returns the roles in the order in which a joint matrix holds them.
std::vector<std::string_view> roles_in(std::string_view name) {
  for (const auto& [glob, role] : kRoleGlobs) {
    if (glob_matches(glob, name)) return {role};
  }
  std::vector<std::string_view> roles;
  for (const std::string_view word : words_of(name)) {
    for (const auto& [known, role] : kRoleWords) {
      if (word == known && std::ranges::count(roles, role) == 0) roles.push_back(role);
    }
  }
  return roles;
}

std::string number_after(std::initializer_list<std::string_view> containers, std::string_view name) {
  const std::vector<std::string_view> words = words_of(name);
  for (size_t i = 1; i < words.size(); ++i) {
    const bool is_number = !words[i].empty() && words[i].find_first_not_of("0123456789") == std::string_view::npos;
    if (is_number && std::ranges::count(containers, words[i - 1]) > 0) return std::string(words[i]);
  }
  return "";
}

WeightPlace place_of(std::string_view name, size_t piece, size_t pieces) {
  WeightPlace place{number_after({"layers", "layer", "blocks", "block", "blk", "h"}, name),
                    number_after({"experts"}, name)};
  const std::vector<std::string_view> roles = roles_in(name);
  if (roles.empty()) return place;
  const bool is_stack = place.expert.empty() && (glob_matches("*_exps.*", name) || glob_matches("*.experts.*", name));
  if (is_stack && pieces > roles.size() && pieces % roles.size() == 0) {
    place.expert = std::to_string(piece / roles.size());
    place.role = roles[piece % roles.size()];
  } else if (pieces == roles.size()) {
    place.role = roles[piece];
  }
  return place;
}

}  // namespace

std::vector<WeightPlace> places_of(std::span<const NamedTensor> weights) {
  std::vector<WeightPlace> places;
  for (size_t first = 0; first < weights.size(); first = places.size()) {
    const std::string_view name = whole_name(weights[first]);
    size_t pieces = 1;
    while (first + pieces < weights.size() && whole_name(weights[first + pieces]) == name) ++pieces;
    for (size_t piece = 0; piece < pieces; ++piece) places.push_back(place_of(name, piece, pieces));
  }
  return places;
}

std::string_view conflict_between(const WeightPlace& a, const WeightPlace& b) {
  const auto differ = [](std::string_view one, std::string_view other) {
    return !one.empty() && !other.empty() && one != other;
  };
  if (differ(a.layer, b.layer)) return "layer";
  if (differ(a.role, b.role)) return "role";
  return differ(a.expert, b.expert) ? "expert" : "";
}

}  // namespace ulpscope
