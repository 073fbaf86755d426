#include "launch/sizes.h"

#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "launch/expression.h"

namespace ulpscope {

std::optional<double> Sizes::number(const TomlValue& value) const {
  if (value.type != TomlValue::Type::string) return value.as_number();
  const auto value_of = [&](std::string_view name) {
    const auto found = values_.find(name);
    require(found != values_.end(), "{} is neither under [sizes] nor an extent of an input.", quote(name));
    return found->second;
  };
  return with_context(fmt::format("line {}", value.line), [&] {
    const std::optional<double> result = evaluate_sizes(value.text, value_of);
    require(!result || std::isfinite(*result), "{} is not a finite number.", quote(value.text));
    return result;
  });
}

std::optional<int64_t> Sizes::integer(const TomlValue& value, int64_t lowest, int64_t highest) const {
  const auto refuse_range = [&](auto found) {
    fail("line {}: {} takes a whole number from {} to {}, not {}.", value.line, quote(value.key), lowest, highest,
         found);
  };
  int64_t whole = 0;
  if (value.type == TomlValue::Type::string) {
    const std::optional<double> result = number(value);
    if (!result) return std::nullopt;
    require(std::floor(*result) == *result,
            "line {}: {} is {}, not a whole number. Division is exact here: round with ceil() or floor().", value.line,
            quote(value.text), *result);
    // Beyond this, an f64 skips integers.
    if (std::abs(*result) > 0x1p53) refuse_range(*result);
    whole = static_cast<int64_t>(*result);
  } else {
    whole = value.as_integer();
  }
  if (whole < lowest || whole > highest) refuse_range(whole);
  return whole;
}

}  // namespace ulpscope
