#include "ptx/syntax/lexer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope::ptx {
namespace {

constexpr int kDeepestTerm = 64;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || c == '$'; }

size_t word_length(std::string_view text, bool with_dots) {
  size_t length = 1;
  while (length < text.size()) {
    const char c = text[length];
    if (text.substr(length).starts_with("::")) {
      length += 2;
    } else if (is_letter(c) || is_digit(c) || (with_dots && c == '.')) {
      ++length;
    } else {
      break;
    }
  }
  return length;
}

size_t number_length(std::string_view text) {
  const size_t length = word_length(text, true);
  const bool is_decimal = length < 2 || !is_letter(text[1]) || (text[1] | 0x20) == 'e';
  const bool has_signed_exponent = is_decimal && (text[length - 1] | 0x20) == 'e' && length < text.size() &&
                                   (text[length] == '-' || text[length] == '+');
  return has_signed_exponent ? length + word_length(text.substr(length), false) : length;
}

SyntaxTerm literal(std::string_view text) {
  const auto whole = [&](std::string_view digits, auto value, auto... base) {
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base...);
    if (error != std::errc() || end != digits.data() + digits.size()) fail("{} is not a number.", quote(text));
    return std::bit_cast<int64_t>(value);
  };
  const int prefix = text.size() > 2 && text[0] == '0' ? text[1] | 0x20 : 0;
  if (prefix == 'f' && text.size() == 10)
    return {.kind = SyntaxTerm::Kind::f32, .value = whole(text.substr(2), 0UL, 16)};
  if (prefix == 'd' && text.size() == 18)
    return {.kind = SyntaxTerm::Kind::f64, .value = whole(text.substr(2), 0UL, 16)};
  if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    return {.kind = SyntaxTerm::Kind::f64, .value = whole(text, 0.0)};
  }
  const std::string_view digits = text.substr(0, text.size() - (text.ends_with('U') ? 1 : 0));
  const int64_t value = prefix == 'x' || prefix == 'b' ? whole(digits.substr(2), 0UL, prefix == 'x' ? 16 : 2)
                                                       : whole(digits, 0UL, text[0] == '0' ? 8 : 10);
  return {.kind = SyntaxTerm::Kind::integer, .value = value};
}

struct BinaryOperator {
  std::string_view symbol;
  int precedence;
  uint64_t (*apply)(uint64_t, uint64_t);
};

constexpr int kAdditive = 5;
constexpr auto kBinaryOperators = std::to_array<BinaryOperator>({
    {"|", 1, [](uint64_t a, uint64_t b) { return a | b; }},
    {"^", 2, [](uint64_t a, uint64_t b) { return a ^ b; }},
    {"&", 3, [](uint64_t a, uint64_t b) { return a & b; }},
    {"<<", 4, [](uint64_t a, uint64_t b) { return b < 64 ? a << b : 0; }},
    {">>", 4, [](uint64_t a, uint64_t b) -> uint64_t { return static_cast<int64_t>(a) >> std::min(b, uint64_t{63}); }},
    {"+", kAdditive, [](uint64_t a, uint64_t b) { return a + b; }},
    {"-", kAdditive, [](uint64_t a, uint64_t b) { return a - b; }},
    {"*", 6, [](uint64_t a, uint64_t b) { return a * b; }},
    {"/", 6,
     [](uint64_t a, uint64_t b) -> uint64_t {
       require(b != 0, "a constant is divided by zero.");
       return b == ~uint64_t{0} ? -a : static_cast<int64_t>(a) / static_cast<int64_t>(b);
     }},
});

int64_t integer_of(const SyntaxTerm& term) {
  require(term.kind == SyntaxTerm::Kind::integer, "expected a whole number.");
  return term.value;
}

}  // namespace

Lexer::Lexer(std::string_view text) : rest_(text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0)) {
  // nvrtc and cuobjdump end their text with a zero byte.
  while (rest_.ends_with('\0')) rest_.remove_suffix(1);
}

void Lexer::skip_blanks() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.starts_with("//")) {
      length = std::min(rest_.find_first_of("\r\n"), rest_.size());
    } else if (rest_.starts_with("/*")) {
      length = rest_.find("*/", 2);
      require(length != std::string_view::npos, "a comment is never closed.");
      length += 2;
    } else if (rest_[0] != ' ' && (rest_[0] < '\t' || rest_[0] > '\r')) {
      return;
    }
    next_.line += static_cast<int>(std::count(rest_.begin(), rest_.begin() + length, '\n'));
    rest_.remove_prefix(length);
  }
}

void Lexer::advance() {
  using enum Token::Kind;
  skip_blanks();
  const auto cut = [&](Token::Kind kind, size_t length) {
    next_.kind = kind;
    next_.text = rest_.substr(0, length);
    rest_.remove_prefix(length);
  };
  if (rest_.empty()) return cut(end, 0);
  const char first = rest_[0];
  if (is_digit(first)) return cut(number, number_length(rest_));
  if (is_letter(first) || first == '%') return cut(word, word_length(rest_, true));
  if (first == '.') return cut(directive, word_length(rest_, false));
  if (first != '"') return cut(symbol, rest_.starts_with("<<") || rest_.starts_with(">>") ? 2 : 1);
  const size_t last = rest_.find_first_of("\"\n", 1);
  require(last != std::string_view::npos && rest_[last] == '"', "a string is never closed.");
  cut(string, last + 1);
}

Token Lexer::take() {
  const Token taken = next_;
  advance();
  return taken;
}

bool Lexer::accept(std::string_view text) {
  if (next_.text != text) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) unexpected(quote(text));
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view what) {
  if (next_.kind != kind) unexpected(what);
  return take().text;
}

void Lexer::unexpected(std::string_view wanted) const {
  if (next_.kind == Token::Kind::end) fail("expected {}, but the file ends. Was it cut short?", wanted);
  if (next_.text == "#") fail("expected {}, found a line for the C preprocessor. Run that first.", wanted);
  fail("expected {}, found {}.", wanted, quote(next_.text.substr(0, 60)));
}

int64_t Lexer::integer() { return integer_of(expression(0)); }

SyntaxTerm Lexer::unary() {
  require(++depth_ <= kDeepestTerm, "an expression is nested too deeply.");
  SyntaxTerm term;
  if (accept("(")) {
    term = expression(0);
    expect(")");
  } else if (accept("+")) {
    term = unary();
  } else if (accept("~")) {
    term = {.kind = SyntaxTerm::Kind::integer, .value = ~integer_of(unary())};
  } else if (accept("-")) {
    term = unary();
    const auto bits = static_cast<uint64_t>(term.value);
    const uint64_t sign = uint64_t{1} << (term.kind == SyntaxTerm::Kind::f32 ? 31 : 63);
    term.value = static_cast<int64_t>(term.kind == SyntaxTerm::Kind::integer ? -bits : bits ^ sign);
  } else if (accept("WARP_SZ")) {
    term = {.kind = SyntaxTerm::Kind::integer, .value = 32};
  } else {
    term = literal(expect(Token::Kind::number, "an operand"));
  }
  --depth_;
  return term;
}

SyntaxTerm Lexer::expression(int least_precedence) {
  SyntaxTerm left = unary();
  while (true) {
    const auto* found = std::ranges::find(kBinaryOperators, next_.text, &BinaryOperator::symbol);
    if (found == kBinaryOperators.end() || found->precedence < least_precedence) return left;
    advance();
    const int64_t right = integer_of(expression(found->precedence + 1));
    left.value = static_cast<int64_t>(found->apply(integer_of(left), right));
  }
}

SyntaxTerm Lexer::named() {
  SyntaxTerm term = {.name = take().text};
  if (term.name == "generic" && accept("(")) {
    term = {.generic = true, .name = expect(Token::Kind::word, "a variable")};
    expect(")");
  }
  if (next_.text == "+" || next_.text == "-") term.value = integer_of(expression(kAdditive));
  return term;
}

SyntaxTerm Lexer::enclosed(SyntaxTerm::Kind kind, std::string_view closer) {
  require(++depth_ <= kDeepestTerm, "an operand is nested too deeply.");
  SyntaxTerm whole = {.kind = kind};
  if (!accept(closer)) {
    do whole.items.push_back(term());
    while (accept(","));
    expect(closer);
  }
  --depth_;
  return whole;
}

SyntaxTerm Lexer::term(bool in_call) {
  if (in_call && accept("(")) return enclosed(SyntaxTerm::Kind::list, ")");
  SyntaxTerm first;
  if (accept("{")) {
    first = enclosed(SyntaxTerm::Kind::vector, "}");
  } else if (accept("[")) {
    // Textures and tensor maps have several parts.
    first = enclosed(SyntaxTerm::Kind::address, "]");
    if (first.items.size() == 1 && first.items[0].kind <= SyntaxTerm::Kind::integer) {
      first = {.kind = SyntaxTerm::Kind::address, .name = first.items[0].name, .value = first.items[0].value};
    }
  } else if (accept("!")) {
    first = {.negated = true, .name = expect(Token::Kind::word, "a predicate")};
  } else if (next_.kind == Token::Kind::word && next_.text != "WARP_SZ") {
    first = named();
  } else {
    return expression(0);
  }
  if (!accept("|")) return first;
  return {.kind = SyntaxTerm::Kind::pair, .items = {first, {.name = expect(Token::Kind::word, "a predicate")}}};
}

}  // namespace ulpscope::ptx
