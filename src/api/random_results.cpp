#include "api/random_results.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/function_ref.h"
#include "base/text.h"

namespace ulpscope {
namespace {

// The relative error of a rounding to bf16, which is the coarsest format that a port draws in.
constexpr double kDrawRoundoff = 0x1p-8;

// The Kolmogorov-Smirnov test. By the Dvoretzky-Kiefer-Wolfowitz inequality, true draws fail it once in a billion
// times. A generator for bf16 has steps of kDrawRoundoff in its probabilities, and each value may have been rounded
// after that.
bool follows_distribution(std::vector<double> values, FunctionRef<double(double)> cdf) {
  if (!std::ranges::all_of(values, [](double x) { return std::isfinite(x); })) return false;
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  const double limit = std::sqrt(std::log(2e9) / (2 * count)) + kDrawRoundoff;
  for (size_t i = 0; i < values.size(); ++i) {
    const double step = kDrawRoundoff * std::abs(values[i]);
    const double before = static_cast<double>(i) / count;
    if (cdf(values[i] - step) > before + limit || cdf(values[i] + step) < before + 1 / count - limit) return false;
  }
  return true;
}

bool could_be_drawn(const RandomResult& result) {
  const std::vector<double> values = result.values->values();
  const Attributes& attributes = result.attributes;
  if (result.operation.starts_with("RandomNormal")) {
    const double mean = attributes.number("mean", 0);
    const double width = std::abs(attributes.number("scale", 1)) * std::numbers::sqrt2;
    return follows_distribution(values, [=](double x) { return std::erfc((mean - x) / width) / 2; });
  }
  if (result.operation.starts_with("RandomUniform")) {
    const double low = attributes.number("low", 0);
    const double high = attributes.number("high", 1);
    const auto is_inside = [=](double x) {
      return std::abs(x - std::clamp(x, std::min(low, high), std::max(low, high))) <= kDrawRoundoff * std::abs(x);
    };
    return std::ranges::all_of(values, is_inside) &&
           follows_distribution(values, [=](double x) { return (x - low) / (high - low); });
  }
  const bool is_binary = result.operation == "Bernoulli";
  return std::ranges::all_of(values, [=](double x) { return x >= 0 && x == std::floor(x) && (x <= 1 || !is_binary); });
}

}  // namespace

void doubt_random_results(std::span<const RandomResult> results, std::span<const StageInfo> stages,
                          std::span<const Pair> pairs, Report& report) {
  for (const RandomResult& result : results) {
    if (!result.values) continue;
    if (result.is_dumped && !could_be_drawn(result)) {
      report.reservations.push_back(
          {Doubt::untestable,
           fmt::format("the port's {} is not distributed as the model's {} is", quote(result.name), result.operation),
           "Look at how the port draws these numbers. If they are meant, give them as an input with --input "
           "NAME=FILE."});
    }
    const auto is_their_stage = [&](const Pair& pair) { return stages[pair.reference].name == result.probabilities; };
    if (!result.probabilities.empty() && std::ranges::none_of(pairs, is_their_stage)) {
      report.reservations.push_back(
          {Doubt::untestable, fmt::format("nothing tests the probabilities that {} is drawn with", quote(result.name)),
           fmt::format("Dump {} too.", quote(result.probabilities))});
    }
  }
}

}  // namespace ulpscope
