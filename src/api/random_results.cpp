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
// The chance that true draws fail one of the tests below.
constexpr double kDoubtRate = 1e-9;

// The Kolmogorov-Smirnov test, with the limit of the Dvoretzky-Kiefer-Wolfowitz inequality. A generator for bf16 has
// steps of kDrawRoundoff in its probabilities, and each value may have been rounded after that.
bool follows_distribution(std::vector<double> values, FunctionRef<double(double)> cdf) {
  if (!std::ranges::all_of(values, [](double x) { return std::isfinite(x); })) return false;
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  const double limit = std::sqrt(std::log(2 / kDoubtRate) / (2 * count)) + kDrawRoundoff;
  for (size_t i = 0; i < values.size(); ++i) {
    const double step = kDrawRoundoff * std::abs(values[i]);
    const double before = static_cast<double>(i) / count;
    if (cdf(values[i] - step) > before + limit || cdf(values[i] + step) < before + 1 / count - limit) return false;
  }
  return true;
}

// The sum, over draws, of a score of the drawn class less its expectation. Scores lie between 0 and 1.
class ScoreSum {
 public:
  void add(std::span<const double> chances, size_t drawn, FunctionRef<double(size_t)> score) {
    double mean = 0;
    double squares = 0;
    for (size_t i = 0; i < chances.size(); ++i) {
      const double value = score(i);
      mean += chances[i] * value;
      squares += chances[i] * value * value;
    }
    const double variance = std::max(squares - mean * mean, 0.0);
    sum_ += score(drawn) - mean;
    variance_ += variance;
    // A generator for bf16 has steps of kDrawRoundoff, and a port's own chances are rounded a few times.
    bias_ += kDrawRoundoff * (1 + 4 * std::sqrt(variance));
    ++count_;
  }

  // Hoeffding's inequality is the tighter one for few draws, and Bernstein's for scores that seldom vary.
  bool is_plausible() const {
    const double tail = std::log(2 / kDoubtRate);
    const double limit = std::min(std::sqrt(count_ * tail / 2), std::sqrt(2 * variance_ * tail) + 2 * tail / 3);
    return !(std::abs(sum_) > limit + bias_);
  }

 private:
  double sum_ = 0;
  double variance_ = 0;
  double bias_ = 0;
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

size_t classes_of(const Tensor& logits) { return logits.shape().empty() ? 1 : logits.shape().back(); }

// Tests draws among classes, whose chances may differ from draw to draw. The mean class finds a bias, the mean chance
// of the drawn class finds a greedy or a uniform choice, and a single class with next to no chance finds a broken mask.
bool follows_chances(std::span<const double> values, const Tensor& operand, bool is_bernoulli) {
  const std::vector<double> given = operand.values();
  const size_t width = is_bernoulli ? 1 : classes_of(operand);
  // Draws of another shape than the model's differ at their own stage.
  if (given.empty() || values.size() % (given.size() / width) != 0) return true;
  const size_t draws_per_row = values.size() / (given.size() / width);
  ScoreSum of_class;
  ScoreSum of_chance;
  for (size_t row = 0; row * width < given.size(); ++row) {
    const std::vector<double> chances = is_bernoulli ? std::vector{1 - given[row], given[row]}
                                                     : softmax_of(std::span(given).subspan(row * width, width));
    const double likeliest = std::ranges::max(chances);
    const auto classes = static_cast<double>(chances.size());
    for (const double value : values.subspan(row * draws_per_row, draws_per_row)) {
      const auto drawn = static_cast<size_t>(value);
      if (chances[drawn] * classes * static_cast<double>(values.size()) < kDoubtRate) return false;
      of_class.add(chances, drawn, [=](size_t i) { return static_cast<double>(i) / std::max(classes - 1, 1.0); });
      of_chance.add(chances, drawn, [&](size_t i) { return chances[i] / likeliest; });
    }
  }
  return of_class.is_plausible() && of_chance.is_plausible();
}

bool could_be_drawn(const RandomResult& result, std::vector<std::string>& guesses) {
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
  double classes = is_bernoulli ? 2 : std::numeric_limits<double>::infinity();
  if (!is_bernoulli && result.operand) classes = static_cast<double>(classes_of(*result.operand));
  if (!std::ranges::all_of(values, [=](double x) { return x >= 0 && x < classes && x == std::floor(x); })) return false;
  if (!result.operand || follows_chances(values, *result.operand, is_bernoulli)) return true;
  if (!is_bernoulli) return false;
  // ONNX's text gives a 1 the probability p. The function body that it publishes gives it 1 - p, and so does
  // onnxruntime.
  std::vector<double> opposite = values;
  for (double& value : opposite) value = 1 - value;
  if (!follows_chances(opposite, *result.operand, true)) return false;
  guesses.push_back(fmt::format(
      "the port draws a 1 in {} with the probability 1 - p, as onnxruntime does. PyTorch and ONNX's text use p",
      quote(result.name)));
  return true;
}

}  // namespace

void doubt_random_results(std::span<const RandomResult> results, std::span<const StageInfo> stages,
                          std::span<const Pair> pairs, Report& report) {
  for (const RandomResult& result : results) {
    if (!result.values) continue;
    if (result.is_dumped && !could_be_drawn(result, report.guesses)) {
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
