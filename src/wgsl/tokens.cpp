#include "wgsl/tokens.h"

#include <algorithm>

namespace ulpscope::wgsl {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Any byte of a longer UTF-8 sequence counts as a letter.
bool is_letter(char c) { return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || (c & 0x80) != 0; }

// Returns the length of the white space or the comment that `text` starts with, or 0. Block comments nest.
size_t length_of_blank(std::string_view text) {
  if (text.starts_with("//")) return std::min(text.find_first_of("\n\r\v\f"), text.size());
  if (!text.starts_with("/*")) return std::min(text.find_first_not_of(" \t\n\r\v\f"), text.size());
  size_t at = 2;
  int depth = 1;
  while (depth > 0 && at < text.size()) {
    const int step = text.substr(at, 2) == "/*" ? 1 : text.substr(at, 2) == "*/" ? -1 : 0;
    depth += step;
    at += step == 0 ? 1 : 2;
  }
  // A comment that never ends is left for the compiler to refuse.
  return depth == 0 ? at : 0;
}

// A number such as 1e-3 is split at the exponent's sign. That does no harm, since only whole numbers are evaluated.
size_t length_of_token(std::string_view text) {
  if (!is_letter(text[0]) && !is_digit(text[0])) return 1;
  const auto goes_on = [&](char c) { return is_letter(c) || is_digit(c) || (c == '.' && is_digit(text[0])); };
  return std::ranges::find_if_not(text, goes_on) - text.begin();
}

bool is_one_of(const Token& token, std::string_view marks) {
  return token.text.size() == 1 && marks.find(token.text[0]) != std::string_view::npos;
}

}  // namespace

bool Token::is_name() const { return !text.empty() && is_letter(text[0]); }
bool Token::is_number() const { return !text.empty() && is_digit(text[0]); }

std::vector<Token> split_into_tokens(std::string_view source) {
  std::vector<Token> tokens;
  int line = 1;
  while (!source.empty()) {
    size_t length = length_of_blank(source);
    line += static_cast<int>(std::ranges::count(source.substr(0, length), '\n'));
    if (length == 0) {
      length = length_of_token(source);
      tokens.push_back({source.substr(0, length), line});
    }
    source.remove_prefix(length);
  }
  return tokens;
}

std::string_view text_of(Tokens tokens) {
  return tokens.empty() ? "" : std::string_view(tokens.front().text.begin(), tokens.back().text.end());
}

const Token& Cursor::peek(size_t ahead) const {
  static constexpr Token kEnd;
  return ahead < rest_.size() ? rest_[ahead] : kEnd;
}

const Token& Cursor::take() {
  const Token& token = peek();
  rest_ = rest_.subspan(is_done() ? 0 : 1);
  return token;
}

bool Cursor::take_if(std::string_view word) {
  if (!peek().is(word)) return false;
  take();
  return true;
}

Tokens Cursor::take_until(std::string_view marks) {
  const Tokens start = rest_;
  for (int depth = 0; !is_done() && (depth > 0 || !is_one_of(peek(), marks)); take()) {
    if (is_one_of(peek(), "([{")) ++depth;
    if (is_one_of(peek(), ")]}")) --depth;
  }
  return start.first(start.size() - rest_.size());
}

Tokens Cursor::take_bracketed() {
  take();
  const Tokens inside = take_until(")]}");
  take();
  return inside;
}

}  // namespace ulpscope::wgsl
