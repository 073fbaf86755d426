#include "base/text.h"

#include <fmt/core.h>
#include <cctype>

#include <algorithm>
#include <array>
#include <bit>

namespace ulpscope {
namespace {

bool is_harmless(char32_t c) {
  const bool control = c < 0x20 || (c >= 0x7F && c < 0xA0);
  const bool reorders_text = (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
  const bool not_a_character = (c >= 0xD800 && c <= 0xDFFF) || c == 0xFFFE || c == 0xFFFF || c > 0x10FFFF;
  return !control && !reorders_text && !not_a_character;
}

// The length of the well-formed, harmless UTF-8 sequence that `text` starts with, or 0.
size_t harmless_prefix(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return is_harmless(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t c = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    c = (c << 6) | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  return c >= kSmallest[length] && is_harmless(c) ? length : 0;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Removes the leading run of digits from `text`, and returns it without leading zeros.
std::string_view take_number(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits.substr(std::min(digits.find_first_not_of('0'), digits.size()));
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = harmless_prefix(text);
    if (length > 0) {
      result += text.substr(0, length);
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string quote(std::string_view name) { return '"' + printable(name) + '"'; }

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return lower;
}

bool glob_matches(std::string_view pattern, std::string_view text) {
  // On a mismatch only the latest star needs to take one more character, which bounds the time by the two lengths.
  size_t p = 0;
  size_t t = 0;
  size_t star = std::string_view::npos;
  size_t resume = 0;
  while (t < text.size()) {
    if (p < pattern.size() && pattern[p] == '*') {
      star = p++;
      resume = t;
    } else if (p < pattern.size() && (pattern[p] == '?' || pattern[p] == text[t])) {
      ++p;
      ++t;
    } else if (star != std::string_view::npos) {
      p = star + 1;
      t = ++resume;
    } else {
      return false;
    }
  }
  return pattern.find_first_not_of('*', p) == std::string_view::npos;
}

bool natural_less(std::string_view a, std::string_view b) {
  const bool plainly_less = a < b;
  while (!a.empty() && !b.empty()) {
    if (is_digit(a[0]) && is_digit(b[0])) {
      const std::string_view x = take_number(a);
      const std::string_view y = take_number(b);
      if (x != y) return x.size() != y.size() ? x.size() < y.size() : x < y;
    } else {
      if (a[0] != b[0]) return static_cast<unsigned char>(a[0]) < static_cast<unsigned char>(b[0]);
      a.remove_prefix(1);
      b.remove_prefix(1);
    }
  }
  return a.empty() && b.empty() ? plainly_less : a.empty();
}

}  // namespace ulpscope
