#include "pairing/weights/roles.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>
#include <vector>

namespace ulpscope {
namespace {

constexpr auto kRoleWords = std::to_array<std::pair<std::string_view, std::string_view>>({
    // clang-format off
    {"q", "query"}, {"wq", "query"}, {"query", "query"}, {"k", "key"}, {"wk", "key"}, {"key", "key"},
    {"v", "value"}, {"wv", "value"}, {"value", "value"}, {"gate", "gate"}, {"up", "up"}, {"down", "down"},
    // clang-format on
});

std::vector<std::string_view> words_between(std::string_view name, std::string_view separators) {
  std::vector<std::string_view> words;
  // The range of a piece is no part of the name.
  name = name.substr(0, name.find('['));
  for (size_t first = 0; first < name.size(); first += words.back().size() + 1)
    words.push_back(name.substr(first, name.find_first_of(separators, first) - first));
  return words;
}

}  // namespace

std::string_view role_in(std::string_view name) {
  std::set<std::string_view> roles;
  for (const std::string_view word : words_between(name, "._/")) {
    const auto* found = std::ranges::find(kRoleWords, word, [](const auto& row) { return row.first; });
    if (found != kRoleWords.end()) roles.insert(found->second);
  }
  return roles.size() == 1 && name.find('[') == std::string_view::npos ? *roles.begin() : "";
}

std::string layer_in(std::string_view name) {
  for (const std::string_view word : words_between(name, "./")) {
    if (!word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos) return std::string(word);
  }
  return "";
}

bool roles_conflict(std::string_view a, std::string_view b) {
  return !role_in(a).empty() && !role_in(b).empty() && role_in(a) != role_in(b);
}

bool layers_conflict(std::string_view a, std::string_view b) {
  return !layer_in(a).empty() && !layer_in(b).empty() && layer_in(a) != layer_in(b);
}

}  // namespace ulpscope
