#pragma once

#include <cstdint>
#include <string_view>

#include "ptx/syntax/module.h"

namespace ulpscope::ptx {

struct Token {
  enum class Kind : uint8_t { end, word, directive, number, string, symbol };

  Kind kind = Kind::end;
  // A word may hold dots, as in ld.global.u32; a directive starts with its only one. A string has its quotes.
  std::string_view text;
  int line = 1;
};

// Tokens, and the operands that are made of them. Errors name no line: that is line().
class Lexer {
 public:
  explicit Lexer(std::string_view text);

  const Token& peek() const { return next_; }
  int line() const { return next_.line; }
  Token take();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect(Token::Kind kind, std::string_view what);
  [[noreturn]] void unexpected(std::string_view wanted) const;

  // A constant expression.
  int64_t integer();
  // Parentheses enclose a list if `in_call`, and otherwise an expression.
  Term term(bool in_call = false);

 private:
  void skip_blanks();
  void advance();
  Term expression(int least_precedence);
  Term unary();
  Term named();
  Term enclosed(Term::Kind kind, std::string_view closer);

  std::string_view rest_;
  Token next_;
  int depth_ = 0;
};

}  // namespace ulpscope::ptx
