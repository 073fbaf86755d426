#include "api/random_results.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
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

// Tests draws among classes, whose chances may differ from draw to draw. Two means are held to their expectations: that
// of the class, which finds a bias, and that of the drawn class's chance, which finds a greedy or a uniform choice.
class ClassDraws {
 public:
  void add(std::span<const double> chances, double drawn) {
    const auto classes = static_cast<double>(chances.size());
    const double likeliest = std::ranges::max(chances);
    for (size_t i = 0; i < chances.size(); ++i) {
      const double surprise = (static_cast<double>(i) == drawn ? 1 : 0) - chances[i];
      of_class_ += surprise * static_cast<double>(i) / std::max(classes - 1, 1.0);
      of_chance_ += surprise * chances[i] / likeliest;
    }
    ++count_;
  }

  // Each term spans at most 1, so by Hoeffding's inequality true draws fail either test once in a billion times. A
  // port's own chances are rounded a few times.
  bool are_plausible() const {
    const double limit = std::sqrt(count_ * std::log(2e9) / 2) + 4 * kDrawRoundoff * count_;
    return !(std::max(std::abs(of_class_), std::abs(of_chance_)) > limit);
  }

 private:
  double of_class_ = 0;
  double of_chance_ = 0;
  double count_ = 0;
};

std::vector<double> softmax_of(std::span<const double> logits) {
  const double largest = std::ranges::max(logits);
  std::vector<double> chances;
  double sum = 0;
  for (const double logit : logits) sum += chances.emplace_back(std::exp(logit - largest));
  for (double& chance : chances) chance /= sum;
  return chances;
}

bool follows_chances(std::span<const double> values, const Tensor& operand, bool is_bernoulli) {
  const std::vector<double> given = operand.values();
  const size_t width = is_bernoulli || operand.shape().empty() ? 1 : operand.shape().back();
  // Draws of another shape than the model's differ at their own stage.
  if (given.empty() || values.size() % (given.size() / width) != 0) return true;
  const size_t draws_per_row = values.size() / (given.size() / width);
  ClassDraws draws;
  for (size_t row = 0; row * width < given.size(); ++row) {
    const std::vector<double> chances = is_bernoulli ? std::vector{1 - given[row], given[row]}
                                                     : softmax_of(std::span(given).subspan(row * width, width));
    for (const double drawn : values.subspan(row * draws_per_row, draws_per_row)) draws.add(chances, drawn);
  }
  return draws.are_plausible();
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
  const bool is_bernoulli = result.operation == "Bernoulli";
  const bool has_classes = result.operand && !result.operand->shape().empty();
  const double classes = is_bernoulli  ? 2
                         : has_classes ? static_cast<double>(result.operand->shape().back())
                                       : std::numeric_limits<double>::infinity();
  if (!std::ranges::all_of(values, [=](double x) { return x >= 0 && x < classes && x == std::floor(x); })) return false;
  if (!result.operand) return true;
  if (!is_bernoulli) return follows_chances(values, *result.operand, false);
  // ONNX's text gives a 1 the probability p. The function body that it publishes gives it 1 - p, and so does
  // onnxruntime.
  std::vector<double> opposite = values;
  for (double& value : opposite) value = 1 - value;
  return follows_chances(values, *result.operand, true) || follows_chances(opposite, *result.operand, true);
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
