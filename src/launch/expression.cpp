#include "launch/expression.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope {
namespace {

// The limit on the length also bounds the depth of the recursion.
constexpr size_t kMaxExpressionLength = 256;

bool is_name_letter(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }

class ExpressionReader {
 public:
  ExpressionReader(std::string_view text, FunctionRef<std::optional<double>(std::string_view)> value_of)
      : text_(text), rest_(text), value_of_(value_of) {}

  std::optional<double> read() {
    const double value = sum();
    skip_spaces();
    if (!rest_.empty()) refuse("one of + - * / %");
    return is_known_ ? std::optional(value) : std::nullopt;
  }

 private:
  [[noreturn]] void refuse(std::string_view expected) const {
    fail("{} needs {} {}.", quote(text_), expected, rest_.empty() ? "at its end" : "before " + quote(rest_));
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t"), rest_.size())); }

  bool take(char symbol) {
    skip_spaces();
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  double sum() {
    for (double value = product();;) {
      if (take('+')) {
        value += product();
      } else if (take('-')) {
        value -= product();
      } else {
        return value;
      }
    }
  }

  double product() {
    for (double value = factor();;) {
      if (take('*')) {
        value *= factor();
      } else if (take('/')) {
        value /= factor();
      } else if (take('%')) {
        value = std::fmod(value, factor());
      } else {
        return value;
      }
    }
  }

  double sum_before(char symbol) {
    const double value = sum();
    if (!take(symbol)) refuse(quote({&symbol, 1}));
    return value;
  }

  double call(std::string_view function) {
    if (function == "ceil") return std::ceil(sum_before(')'));
    if (function == "floor") return std::floor(sum_before(')'));
    if (function == "sqrt") return std::sqrt(sum_before(')'));
    require(function == "min" || function == "max", "{} is not a function. Use ceil, floor, min, max or sqrt.",
            quote(function));
    const double first = sum_before(',');
    const double second = sum_before(')');
    return function == "min" ? std::min(first, second) : std::max(first, second);
  }

  double factor() {
    if (take('-')) return -factor();
    if (take('(')) return sum_before(')');
    const std::string_view name(rest_.begin(), std::ranges::find_if_not(rest_, is_name_letter));
    if (is_size_name(name)) {
      rest_.remove_prefix(name.size());
      if (take('(')) return call(name);
      const std::optional<double> value = value_of_(name);
      is_known_ &= value.has_value();
      return value.value_or(1);
    }
    double number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc{}) refuse("a number or a name");
    rest_.remove_prefix(end - rest_.data());
    return number;
  }

  std::string_view text_;
  std::string_view rest_;
  FunctionRef<std::optional<double>(std::string_view)> value_of_;
  bool is_known_ = true;
};

}  // namespace

bool is_size_name(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         std::ranges::all_of(text, is_name_letter);
}

std::optional<double> evaluate_sizes(std::string_view text,
                                     FunctionRef<std::optional<double>(std::string_view)> value_of) {
  require(text.size() <= kMaxExpressionLength, "an expression may have {} characters. Name its parts under [sizes].",
          kMaxExpressionLength);
  return ExpressionReader(text, value_of).read();
}

}  // namespace ulpscope
