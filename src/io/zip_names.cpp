#include "io/zip_names.h"

#include <algorithm>
#include <optional>

namespace ulpscope {
namespace {

struct Escape {
  char character;
  std::string_view code;
};

constexpr Escape kEscapes[] = {{'/', "%2F"}, {'\\', "%5C"}, {'.', "%2E"}, {':', "%3A"}, {'%', "%25"}};
// Windows takes both characters as path separators.
constexpr std::string_view kSeparators = "/\\";

std::optional<char> escaped_character(std::string_view text) {
  const auto* row = std::ranges::find(kEscapes, text.substr(0, 3), &Escape::code);
  return row == std::end(kEscapes) ? std::nullopt : std::optional(row->character);
}

bool needs_escape(std::string_view name, size_t at) {
  const auto is_boundary = [&](size_t index) {
    // An index before the start has wrapped around.
    return index >= name.size() || kSeparators.find(name[index]) != std::string_view::npos;
  };
  const auto is_parent = [&](size_t start) {
    return start < name.size() && name.substr(start, 2) == ".." && is_boundary(start - 1) && is_boundary(start + 2);
  };
  if (name[at] == '.') return is_parent(at) || is_parent(at - 1);
  if (name[at] == ':') return at == 1 && is_boundary(2);
  if (name[at] == '%') return escaped_character(name.substr(at)).has_value();
  return at == 0 && is_boundary(0);
}

}  // namespace

std::string encode_member_name(std::string_view name) {
  std::string encoded;
  for (size_t at = 0; at < name.size(); ++at) {
    encoded +=
        needs_escape(name, at) ? std::ranges::find(kEscapes, name[at], &Escape::character)->code : name.substr(at, 1);
  }
  return encoded;
}

std::string decode_member_name(std::string_view name) {
  std::string decoded;
  while (!name.empty()) {
    const std::optional<char> character = escaped_character(name);
    decoded += character.value_or(name[0]);
    name.remove_prefix(character ? 3 : 1);
  }
  return decoded;
}

}  // namespace ulpscope
