#include "cli/command.h"

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope::cli {
namespace {

template <typename T>
std::optional<T> parse_value(const Arguments& arguments, std::string_view option, std::string_view expected) {
  if (!arguments.has(option)) return std::nullopt;
  const std::string text = arguments.text(option);
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  require(error == std::errc{} && end == text.data() + text.size() && std::isfinite(value), "{} takes {}, not {}.",
          option, expected, quote(text));
  return value;
}

}  // namespace

void Arguments::add(std::string_view option, std::vector<std::string> values) {
  values_.emplace(option, std::move(values));
}

bool Arguments::has(std::string_view option) const { return values_.contains(option); }

std::vector<std::string> Arguments::all(std::string_view option) const {
  const auto found = values_.find(option);
  return found == values_.end() ? std::vector<std::string>{} : found->second;
}

std::string Arguments::text(std::string_view option) const { return has(option) ? all(option).back() : ""; }

std::optional<double> Arguments::number(std::string_view option) const {
  return parse_value<double>(*this, option, "a number such as 0.001 or 1e-3");
}

std::optional<int64_t> Arguments::integer(std::string_view option) const {
  return parse_value<int64_t>(*this, option, "a whole number");
}

}  // namespace ulpscope::cli
