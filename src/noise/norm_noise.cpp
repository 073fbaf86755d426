#include <cmath>

#include "graph/ops/loops.h"
#include "noise/noise_terms.h"
#include "noise/norm_rows.h"

namespace ulpscope {

OperatorNoise norm_noise(const NoiseSite& site) {
  const Array x = site.inputs[0].as(Element::f64);
  const Array& scale = site.inputs[1];
  const bool is_centred = !site.node.is("RMSNormalization");
  const int64_t length = row_length(site.node, x.shape());
  const auto y = site.result.values<double>();
  const std::vector<Moments> of_x = row_moments(x.values<double>(), length);
  const std::vector<Moments> of_y = row_moments(y, length);

  // With gain g and normalised input h, y = g h + b. The operator itself gives g h, and g for each element.
  // A norm with a bias of zeros gives its scaled input, and one with a gain of zeros gives its bias.
  const Array scaled =
      is_centred ? site.evaluate_with({{x, scale, ops::filled_like(scale, 0, Element::f64)}}) : site.result;
  const auto gh = scaled.values<double>();
  const double stored = kRoundingSigma * site.roundoffs.stored;
  const double summed = sum_roundoff(site.roundoffs, length);
  const double epsilon = site.node.epsilon();
  // How far the mean is from zero, in standard deviations. Its square is what a one-pass variance loses to
  // cancellation.
  std::vector<double> offset(of_x.size());
  std::vector<double> spread(of_x.size());
  for (size_t row = 0; row < offset.size(); ++row) {
    if (is_centred) offset[row] = std::abs(of_x[row].mean) / std::sqrt(of_x[row].variance + epsilon);
    spread[row] = std::sqrt(of_y[row].variance);
  }

  OperatorNoise noise{.row_length = length};
  noise.sigma = tabulate(x.size(), [&](int64_t i) {
    return site.roundoffs.scalar * (2 * std::abs(y[i]) + spread[i / length]) + stored * std::abs(gh[i]);
  });
  noise.row_patterns.push_back(tabulate(
      x.size(), [&](int64_t i) { return gh[i] * (stored + summed * (1 + offset[i / length] * offset[i / length])); }));
  if (is_centred) {
    const Array gains = site.evaluate_with({{x, ops::filled_like(scale, 0, Element::f64), scale}});
    const auto g = gains.values<double>();
    noise.row_patterns.push_back(
        tabulate(x.size(), [&](int64_t i) { return g[i] * (stored + summed) * offset[i / length]; }));
  }
  return noise;
}

// Ports fold a batch norm into x s + t, with t = bias - mean s, and round the deviation, s, x s and t. Each can be far
// larger than the result, and mean s far larger than t. All but x s are rounded once for a whole channel.
OperatorNoise batch_norm_noise(const NoiseSite& site) {
  std::vector<Array> operands(site.inputs.begin(), site.inputs.end());
  operands[2] = ops::filled_like(operands[2], 0, Element::f64);
  const Array unbiased = site.evaluate_with(operands);
  operands[3] = operands[2];
  const Array scaled = site.evaluate_with(operands);
  const auto centred = unbiased.values<double>();
  const auto xs = scaled.values<double>();
  const auto y = site.result.values<double>();
  const double stored = kRoundingSigma * site.roundoffs.stored;
  const double scalar = kRoundingSigma * site.roundoffs.scalar;
  const Shape& shape = site.result.shape();
  const int64_t count = site.result.size();
  const std::vector<float> of_deviation = tabulate(count, [&](int64_t i) { return stored * centred[i]; });
  const std::vector<float> of_product = tabulate(count, [&](int64_t i) { return stored * xs[i]; });
  const std::vector<float> of_offset =
      tabulate(count, [&](int64_t i) { return std::hypot(stored * (y[i] - xs[i]), scalar * (xs[i] - centred[i])); });
  return {.sigma = of_product,
          .row_patterns = {of_deviation, of_product, of_offset},
          .row_length = shape.size() > 2 ? element_count(std::span(shape).subspan(2)) : 1,
          .distinct_rows = shape.size() > 1 ? shape[1] : 1};
}

}  // namespace ulpscope
