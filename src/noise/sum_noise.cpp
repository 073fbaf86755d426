#include <algorithm>
#include <cmath>

#include "graph/context.h"
#include "graph/operator.h"
#include "noise/noise_terms.h"

namespace ulpscope {
namespace {

// Up to here, the error of an f32 sum stays under that of rounding to 16 bits, even in a truncating unit.
constexpr int64_t kLongestNegligibleSum = 4096;

Array squared(const Array& values) {
  Context context(values.element() == Element::f32 ? Element::f32 : Element::f64);
  return context.apply("Mul", {values, values});
}

Array ones_like(const Array& values) {
  Array ones(Element::f32, values.declared(), values.shape());
  std::ranges::fill(ones.writable<float>(), 1);
  return ones;
}

// The operands with each factor transformed, and without a bias.
std::vector<Array> with_factors(const NoiseSite& site, Array (*transform)(const Array&)) {
  std::vector<Array> operands(site.inputs.begin(), site.inputs.end());
  if (site.node.is(Family::product)) operands.resize(2);
  for (Array& operand : operands) {
    if (operand && operand.is_float()) operand = transform(operand);
  }
  return operands;
}

// The most terms that any result sums.
int64_t term_count(const NoiseSite& site) {
  const Node& node = site.node;
  const Shape& shape = site.inputs[0].shape();
  if (node.is("MatMul")) return shape.back();
  if (node.is("Gemm")) return shape[node.attributes.integer("transA", 0) != 0 ? 0 : 1];
  if (node.is("Conv")) return site.inputs[1].size() / site.inputs[1].shape()[0];
  if (!node.is(Family::product) && node.op->noise != NoiseRule::running_sum)
    return site.inputs[0].size() / site.result.size();
  const Array counts = site.evaluate_with(with_factors(site, ones_like));
  return static_cast<int64_t>(std::ranges::max(counts.values<double>()));
}

}  // namespace

OperatorNoise sum_noise(const NoiseSite& site) {
  const Roundoffs& roundoffs = site.roundoffs;
  const int64_t count = std::max<int64_t>(term_count(site), 1);
  const bool is_plain = roundoffs.accumulator <= 0x1p-24 && roundoffs.truncated_operand == 0;
  if (is_plain && roundoffs.is_coarse_throughout && count <= kLongestNegligibleSum) return {};

  // The operator itself, on squared factors, sums the squares of its terms; all but for its own scale.
  const Array squares = site.evaluate_with(with_factors(site, squared));
  const auto k = static_cast<double>(count);
  double scale = site.node.is("Gemm") ? site.node.attributes.number("alpha", 1) : 1;
  if (site.node.op->noise == NoiseRule::mean) scale = 1 / k;

  // Roundings to nearest add up as a random walk. Partial sums have a mean square of e/2 + y^2/3, where e is the sum of
  // the squared terms.
  const auto square = [](double x) { return x * x; };
  double walk = square(kRoundingSigma * roundoffs.scalar) * k;
  // Truncation in a matrix unit, and a run of equal terms, err the same way each time.
  double drift = square(roundoffs.accumulator * k / 8);
  if (roundoffs.narrow_sum_stride > 0) {
    walk += square(kRoundingSigma * roundoffs.accumulator) * k / roundoffs.narrow_sum_stride;
    drift = 0;
  }
  const double shrinkage = square(roundoffs.truncated_operand);
  // Each term loses half a step of a sum that is half done: 0.36 roundoffs of the result. The agreement of real terms
  // of one sign is about a half, which the factor makes up for.
  const double cuts = square(0.6 * roundoffs.truncated_term * k);
  const auto e = squares.values<double>();
  const auto y = site.result.values<double>();
  return {.sigma = tabulate(site.result.size(), [&](int64_t i) {
            const double squared_terms = scale * e[i];
            // 1 for equal terms, and about 1 / K for terms of either sign, whose cuts cancel.
            const double agreement = squared_terms > 0 ? std::min(square(y[i]) / (k * squared_terms), 1.0) : 0;
            return std::sqrt((walk / 2 + drift) * squared_terms +
                             (walk / 3 + drift + shrinkage + cuts * agreement) * square(y[i]));
          })};
}

}  // namespace ulpscope
