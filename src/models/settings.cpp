#include "models/settings.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {
namespace {

std::string_view without_spaces_around(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

int64_t parse_setting(std::string_view key, std::string_view text, int64_t lowest, int64_t highest) {
  text = without_spaces_around(text);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  require(error == std::errc{} && end == text.data() + text.size() && number >= lowest && number <= highest,
          "--set {}: {} is not a whole number from {} to {}.", key, quote(text), lowest, highest);
  return number;
}

}  // namespace

Settings::Settings(std::span<const std::string> assignments, std::initializer_list<std::string_view> keys) {
  for (const std::string_view assignment : assignments) {
    const size_t equals = assignment.find('=');
    const std::string_view key = without_spaces_around(assignment.substr(0, equals));
    require(equals != std::string_view::npos && std::ranges::count(keys, key) != 0,
            "--set {} is not KEY=VALUE for one of its parameters: {}.", quote(assignment), join(keys, ", "));
    require(!text(key), "--set gives {} twice.", key);
    values_.emplace_back(key, without_spaces_around(assignment.substr(equals + 1)));
  }
}

std::optional<std::string> Settings::text(std::string_view key) const {
  for (const auto& [own_key, value] : values_) {
    if (own_key == key) return value;
  }
  return std::nullopt;
}

std::string_view Settings::choice(std::string_view key, std::initializer_list<std::string_view> choices) const {
  const std::string value = text(key).value_or(std::string(*choices.begin()));
  const auto* found = std::ranges::find(choices, value);
  require(found != choices.end(), "--set {}: {} is none of {}.", key, quote(value), join(choices, ", "));
  return *found;
}

std::optional<int64_t> Settings::integer(std::string_view key, int64_t lowest, int64_t highest) const {
  const auto value = text(key);
  if (!value) return std::nullopt;
  return parse_setting(key, *value, lowest, highest);
}

std::optional<std::vector<int64_t>> Settings::integers(std::string_view key, int64_t lowest, int64_t highest) const {
  const auto list = text(key);
  if (!list) return std::nullopt;
  std::vector<int64_t> numbers;
  for (size_t at = 0; at <= list->size();) {
    const std::string item = list->substr(at, list->find(',', at) - at);
    numbers.push_back(parse_setting(key, item, lowest, highest));
    at += item.size() + 1;
  }
  return numbers;
}

}  // namespace ulpscope
