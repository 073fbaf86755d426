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

// Splits PTX text into tokens, and reads operands from them. Its errors have no line number: the caller adds line().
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

  // Reads a constant expression and returns its value.
  int64_t integer();
  // Reads one operand. Parentheses enclose a list if `in_call`, and otherwise an expression.
  SyntaxTerm term(bool in_call = false);

 private:
  void skip_blanks();
  void advance();
  SyntaxTerm expression(int least_precedence);
  SyntaxTerm unary();
  SyntaxTerm named();
  SyntaxTerm enclosed(SyntaxTerm::Kind kind, std::string_view closer);

  std::string_view rest_;
  Token next_;
  int depth_ = 0;
};

}  // namespace ulpscope::ptx
