#pragma once

// WGSL as tokens (WGSL specification, "Textual Structure"). Every punctuation mark is a token of its own, so `>>`
// is two.

#include <span>
#include <string_view>
#include <vector>

namespace ulpscope::wgsl {

struct Token {
  // A part of the source.
  std::string_view text;
  int line = 0;

  bool is(std::string_view word) const { return text == word; }
  bool is_name() const;
  bool is_number() const;
};

using Tokens = std::span<const Token>;

std::vector<Token> split_into_tokens(std::string_view source);

// The source from the first token to the last.
std::string_view text_of(Tokens tokens);

// Reads tokens from left to right. Past the end, it finds empty ones.
class Cursor {
 public:
  explicit Cursor(Tokens tokens) : rest_(tokens) {}

  bool is_done() const { return rest_.empty(); }
  Tokens rest() const { return rest_; }
  const Token& peek(size_t ahead = 0) const;
  const Token& take();
  bool take_if(std::string_view word);
  // Takes the tokens before the first of `marks` that is outside all (), [] and {}. The mark itself is not taken.
  Tokens take_until(std::string_view marks);
  // The next token must be an opening bracket. Takes it and its partner, and returns what lies between them.
  Tokens take_bracketed();

 private:
  Tokens rest_;
};

}  // namespace ulpscope::wgsl
