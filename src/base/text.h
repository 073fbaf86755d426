#pragma once

#include <string>
#include <string_view>

namespace ulpscope {

// Returns `text` as valid UTF-8 that cannot steer a terminal: control characters, line breaks, direction overrides and
// stray bytes become \xNN escapes.
std::string printable(std::string_view text);

// Formats a name from the user's input for a message: printable, and in double quotes.
std::string quote(std::string_view name);

// Only ASCII letters change.
std::string lower_case(std::string_view text);

// Whether `pattern` matches all of `text`. Only * and ? are special, since names such as "x[0]" are common.
bool glob_matches(std::string_view pattern, std::string_view text);

// Orders runs of digits by their value, so that "layer2" comes before "layer10".
bool natural_less(std::string_view a, std::string_view b);

template <typename Range>
std::string join(const Range& items, std::string_view separator) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += item;
    first = false;
  }
  return text;
}

}  // namespace ulpscope
