#include "io/printed_array.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace ulpscope {
namespace {

template <typename T, typename... Options>
bool parse_all(std::string_view text, T& value, Options... options) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, options...);
  return error == std::errc{} && end == text.data() + text.size();
}

// `word` is a finite decimal number without a sign.
void count_digits(std::string_view word, PrintedNumber& number) {
  int place = 0;
  bool in_fraction = false;
  for (; !word.empty() && word[0] != 'e' && word[0] != 'E'; word.remove_prefix(1)) {
    if (word[0] == '.') {
      in_fraction = true;
      continue;
    }
    if (in_fraction) --place;
    if (word[0] != '0' || number.digits > 0) ++number.digits;
  }
  int16_t exponent = 0;
  if (!word.empty()) parse_all(word.substr(word[1] == '+' ? 2 : 1), exponent);
  number.last_place = place + exponent;
}

}  // namespace

std::optional<PrintedNumber> parse_printed_number(std::string_view word) {
  PrintedNumber number;
  const bool negative = word.starts_with('-');
  std::string_view magnitude = word.substr(negative || word.starts_with('+') ? 1 : 0);
  if (magnitude.starts_with('-')) return std::nullopt;
  if (magnitude.ends_with('f') && magnitude.find('.') != std::string_view::npos) magnitude.remove_suffix(1);

  if (parse_all(magnitude, number.value)) {
    if (std::isfinite(number.value)) count_digits(magnitude, number);
    int64_t integer = 0;
    // No integer is printed as -0.
    if (number.last_place == 0 && parse_all(negative ? word : magnitude, integer) && (integer != 0 || !negative))
      number.integer = integer;
  } else {
    // A hexadecimal number without an exponent is a bit pattern, not a value.
    const bool hexadecimal = magnitude.starts_with("0x") && magnitude.find('p') != std::string_view::npos;
    if (!hexadecimal || !parse_all(magnitude.substr(2), number.value, std::chars_format::hex)) return std::nullopt;
  }
  if (negative) number.value = -number.value;
  return number;
}

std::optional<PrintedNumber> parse_listed_number(std::string_view word) {
  return parse_printed_number(word == "True" ? "1" : word == "False" ? "0" : word);
}

void PrintedArray::open_list() {
  require(depth() < kMaxRank, "lists are nested more than {} deep.", kMaxRank);
  if (depth() == shape_.size()) {
    require(empty(), "a list stands where the lists before it have a number.");
    shape_.push_back(-1);
  }
  if (depth() > 0) ++lengths_.back();
  lengths_.push_back(0);
}

void PrintedArray::add(const PrintedNumber& number) {
  require(depth() == shape_.size(), "a number stands where the lists before it have a list.");
  if (depth() > 0) ++lengths_.back();
  if (integers_ && !number.integer) {
    for (int64_t& code : codes_) code = std::bit_cast<int64_t>(static_cast<double>(code));
    integers_ = false;
  }
  codes_.push_back(integers_ ? *number.integer : std::bit_cast<int64_t>(number.value));
  digits_ = std::max(digits_, number.digits);
  if (number.last_place) last_place_ = std::min(last_place_.value_or(INT32_MAX), *number.last_place);
}

void PrintedArray::close_list() {
  int64_t& extent = shape_[depth() - 1];
  require(extent < 0 || extent == lengths_.back(),
          "this row has {} items, and those before it have {}. Is a value missing, or was the copy cut short?",
          lengths_.back(), extent);
  extent = lengths_.back();
  lengths_.pop_back();
}

NamedTensor PrintedArray::finish(std::string name) {
  NamedTensor entry{std::move(name),
                    Tensor(integers_ ? Format::i64 : Format::f64, shape_, Bytes::adopt(std::move(codes_)))};
  if (!integers_ && digits_ > 0) {
    entry.printed_digits = std::min(digits_, kMaxPrintedDigits);
    entry.printed_step = std::pow(10.0, *last_place_);
  }
  return entry;
}

}  // namespace ulpscope
