#include "api/arguments.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/buffer.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"

namespace ulpscope {
namespace {

constexpr int kMaxThreads = 1024;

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

void Arguments::add(std::string_view option, Source value) { values_[std::string(option)].push_back(std::move(value)); }

bool Arguments::has(std::string_view option) const { return values_.contains(option); }

std::vector<std::string> Arguments::all(std::string_view option) const {
  const auto found = values_.find(option);
  if (found == values_.end()) return {};
  std::vector<std::string> texts;
  for (const Source& value : found->second) {
    require(!value.in_memory, "{} takes text, not tensors.", option);
    texts.push_back(value.name);
  }
  return texts;
}

std::string Arguments::text(std::string_view option) const { return has(option) ? all(option).back() : ""; }

Source Arguments::source(std::string_view option) const {
  const auto found = values_.find(option);
  return found == values_.end() ? Source{} : found->second.back();
}

std::vector<Source> Arguments::sources(std::string_view option) const {
  const auto found = values_.find(option);
  return found == values_.end() ? std::vector<Source>() : found->second;
}

std::optional<double> Arguments::number(std::string_view option) const {
  return parse_value<double>(*this, option, "a number such as 0.001 or 1e-3");
}

std::optional<int64_t> Arguments::integer(std::string_view option) const {
  return parse_value<int64_t>(*this, option, "a whole number");
}

void Arguments::require_only(std::span<const Option> options) const {
  for (const auto& [key, values] : values_) {
    const auto found = std::ranges::find(options, key, &Option::key);
    require(found != options.end() || key == kThreadsOption.key(), "this command has no option {}.", quote(key));
    const Option& option = found == options.end() ? kThreadsOption : *found;
    require(option.repeats || values.size() == 1, "{} takes one value, not {}.", key, values.size());
    for (const Source& value : values) {
      require(value.empty() == option.is_switch(), "{} {}.", key, value.empty() ? "needs a value" : "takes no value");
    }
  }
}

void with_requested_resources(const Arguments& arguments, FunctionRef<void()> body) {
  const auto threads = arguments.integer("--threads");
  require(!threads || (*threads >= 1 && *threads <= kMaxThreads), "--threads takes a number from 1 to {}.",
          kMaxThreads);
  const auto gigabytes = arguments.number("--memory");
  require(!gigabytes || *gigabytes > 0, "--memory takes a number of gigabytes above 0, such as 1.5.");
  const auto on_threads = [&] { with_threads(static_cast<int>(threads.value_or(0)), body); };
  if (!gigabytes) return on_threads();
  with_memory_budget(static_cast<size_t>(std::min(*gigabytes, 1e9) * 1e9), on_threads);
}

}  // namespace ulpscope
