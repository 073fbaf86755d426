#include "check/weights/rescaled.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "check/weights/judge.h"
#include "measure/sampling.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// The factor of a shorter line cannot be told from the errors of its values.
constexpr int64_t kShortestRescaledLine = 16;

// The factors of the rows and of the columns that take the model nearest to the port, by alternating least squares.
std::array<std::vector<double>, 2> fit_factors(std::span<const double> model, std::span<const double> port,
                                               int64_t columns) {
  const int64_t rows = std::ssize(model) / columns;
  std::array factors = {std::vector<double>(rows, 1), std::vector<double>(columns, 1)};
  for (const size_t side : {1, 0, 1}) {
    std::vector<double> along(factors[side].size());
    std::vector<double> squares(along.size());
    for (int64_t i = 0; i < std::ssize(model); ++i) {
      const std::array<int64_t, 2> line = {i / columns, i % columns};
      const double known = model[i] * factors[1 - side][line[1 - side]];
      along[line[side]] += known * port[i];
      squares[line[side]] += known * known;
    }
    for (size_t i = 0; i < along.size(); ++i) factors[side][i] = squares[i] > 0 ? along[i] / squares[i] : 1;
  }
  return factors;
}

// The median distance of the factors' logarithms from their median. A few damaged lines, or one gain, leave it at zero.
double spread_of(std::vector<double> factors) {
  for (double& factor : factors) factor = std::log(factor);
  const double middle = median(factors);
  for (double& factor : factors) factor = std::abs(factor - middle);
  return median(factors);
}

bool are_possible(std::span<const double> factors) {
  return std::ranges::all_of(factors, [](double factor) {
    return factor > 1 / policy::kLargestChannelFactor && factor < policy::kLargestChannelFactor;
  });
}

void doubt_rescaled(Stage& stage, std::string text) {
  stage.evidence.faults.clear();
  stage.evidence.add(Doubt::weight);
  stage.notes.back() = std::move(text) + " Whether the factors of all the weights cancel is not verified.";
}

}  // namespace

std::vector<std::vector<double>> excuse_rescaled_matrix(const Tensor& model, const Tensor& port, Stage& stage) {
  const Shape& shape = model.shape();
  if (shape.size() != 2 || std::ranges::min(shape) < kShortestRescaledLine || !is_float(port.format()) ||
      stage.statistics->finite < model.size())
    return {};
  std::vector<double> values = model.values();
  const auto factors = fit_factors(values, port.values(), shape[1]);
  if (!std::ranges::all_of(factors, are_possible)) return {};
  const double spread = std::max(spread_of(factors[0]), spread_of(factors[1]));
  if (spread < policy::kLeastChannelSpread) return {};
  for (int64_t i = 0; i < model.size(); ++i) values[i] *= factors[0][i / shape[1]] * factors[1][i % shape[1]];
  Stage rescaled;
  judge_weight(Tensor::from_values(Format::f32, shape, values), port, rescaled);
  if (rescaled.differs() && rescaled.statistics->relative_rms > policy::kFineWeight) return {};
  // The errors of a coarse quantiser alone spread the fitted factors by 0.67 of this limit.
  if (spread < rescaled.statistics->relative_rms / std::sqrt(std::ranges::min(shape))) return {};
  doubt_rescaled(
      stage,
      fmt::format(
          "It is within {:.2g}% of the model's weight times a factor for each channel, as AWQ and SmoothQuant make it.",
          100 * rescaled.statistics->relative_rms));
  return {factors.begin(), factors.end()};
}

void excuse_rescaled_vector(const Tensor& model, const Tensor& port, std::span<const std::vector<double>> factors,
                            Stage& stage) {
  const std::vector<double> before =
      factors.empty() || model.shape().size() != 1 ? std::vector<double>() : model.values();
  for (const std::vector<double>& known : factors) {
    if (known.size() != before.size()) continue;
    const std::vector<double> after = port.values();
    std::vector<double> own(before.size());
    std::vector<double> product(before.size());
    for (size_t i = 0; i < before.size(); ++i) {
      own[i] = before[i] == 0 && after[i] == 0 ? 1 / known[i] : after[i] / before[i];
      product[i] = own[i] * known[i];
    }
    // The factors of a matrix are fitted through its quantisation errors, and so take out most of the spread and not
    // all.
    if (are_possible(own) && spread_of(product) < spread_of(own) / 2)
      return doubt_rescaled(stage,
                            "It is the model's weight over the factors of a matrix that was rescaled by channel.");
  }
}

}  // namespace ulpscope
