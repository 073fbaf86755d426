#include <algorithm>
#include <cmath>
#include <set>

#include "graph/context.h"
#include "graph/operator.h"
#include "graph/ops/loops.h"
#include "graph/ops/matrix.h"
#include "measure/sampling.h"
#include "noise/noise_terms.h"
#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// Up to this many terms, the error of an f32 sum stays under that of rounding to 16 bits, even in a truncating unit.
constexpr int64_t kLongestNegligibleSum = 4096;

Array all_ones(const Array& values) { return ops::filled_like(values, 1, Element::f32); }

Array squared(const Array& values) {
  Context context(values.element() == Element::f32 ? Element::f32 : Element::f64);
  return context.apply("Mul", {values, values});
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

// The operator itself, on squared factors, sums the squares of its terms. Terms of one sign do not cancel, so f32 gives
// enough digits. f32 takes half the time, but may lack the range.
Array summed_squares(const NoiseSite& site) {
  constexpr float kSmallestTrusted = 1e-25F;
  const std::vector<Array> factors = with_factors(site, squared);
  if (site.node.is(Family::product)) {
    const Array sums = Context(Element::f32).evaluate(site.node, factors).front().as(Element::f32);
    const auto is_trusted = [](float sum) { return sum >= kSmallestTrusted && std::isfinite(sum); };
    if (std::ranges::all_of(sums.values<float>(), is_trusted)) return sums.as(Element::f64);
  }
  return site.evaluate_with(factors);
}

// The most terms that any result sums.
int64_t term_count(const NoiseSite& site) {
  const Node& node = site.node;
  const Shape& shape = site.inputs[0].shape();
  if (node.is_any_of({"MatMul", "Gemm"})) return shape[ops::summed_axis(node, site.inputs[0].rank())];
  if (node.is("Conv")) return site.inputs[1].size() / site.inputs[1].shape()[0];
  if (!node.is(Family::product) && node.op->noise != NoiseRule::running_sum)
    return site.inputs[0].size() / site.result.size();
  const Array counts = site.evaluate_with(with_factors(site, all_ones));
  return static_cast<int64_t>(std::ranges::max(counts.values<double>()));
}

// Whether a sample of the values shows runs of equal ones, or only a few different ones. Zeros add nothing to a sum.
bool repeats_values(const Array& values) {
  constexpr int64_t kSampled = 64;
  if (!values || !values.is_float()) return true;
  const int64_t row = values.rank() > 0 ? values.shape().back() : 1;
  std::set<double> different;
  int64_t sampled = 0;
  int64_t in_runs = 0;
  for (const int64_t i : spread_indices(values.size(), kSampled)) {
    const double value = values.at(i);
    if (value == 0 || !std::isfinite(value)) continue;
    const auto equals = [&](int64_t other) { return other < values.size() && values.at(other) == value; };
    ++sampled;
    in_runs += equals(i + 1) || equals(i + row) ? 1 : 0;
    different.insert(value);
  }
  return 4 * in_runs > sampled || 4 * std::ssize(different) <= sampled;
}

// The largest magnitude, or infinity unless all the values are whole numbers.
double largest_whole_number(const Array& values) {
  double largest = 0;
  for (int64_t i = 0; i < values.size(); ++i) {
    const double size = std::abs(values.at(i));
    if (size != std::floor(size)) return kInfinity;
    largest = std::max(largest, size);
  }
  return largest;
}

double square(double x) { return x * x; }

// Measures how far the terms of a sum agree in sign and size. It is 1 for equal terms, and about 1 / K for K terms of
// random sign.
double agreement_of(double sum, double squared_terms, double count) {
  return squared_terms > 0 ? std::min(square(sum) / (count * squared_terms), 1.0) : 0;
}

}  // namespace

bool sums_whole_numbers(const NoiseSite& site) {
  const NoiseRule rule = site.node.op->noise;
  const bool scatters = rule == NoiseRule::scatter_sum && site.node.attributes.text("reduction", "") == "add";
  if (rule != NoiseRule::sum && rule != NoiseRule::running_sum && !scatters) return false;
  if (site.result.size() == 0 || site.node.attributes.number("alpha", 1) != 1) return false;
  double terms = 1;
  for (const Array& operand : site.inputs) {
    if (operand && operand.is_float() && std::isfinite(terms)) terms *= std::max(largest_whole_number(operand), 1.0);
  }
  if (!std::isfinite(terms)) return false;
  const Array sizes =
      site.evaluate_with(with_factors(site, [](const Array& x) { return Context().apply("Abs", {x}); }));
  const double roundoff = scatters ? site.roundoffs.stored : site.roundoffs.accumulator;
  return std::max(largest_whole_number(sizes), largest_whole_number(site.result)) * roundoff <= 1;
}

// Atomics and loops add each update to the stored value, so every addition rounds to the stored format.
OperatorNoise scatter_noise(const NoiseSite& site) {
  const std::string_view reduction = site.node.attributes.text("reduction", "");
  if (reduction != "add" && reduction != "mul") return {};
  Node adding = site.node;
  adding.attributes.set("reduction", std::string("add"));
  const NoiseSite sum{adding, site.inputs, site.result, site.roundoffs};
  const Array counts = sum.evaluate_with(with_factors(sum, all_ones));
  const Array squares = sum.evaluate_with(with_factors(sum, squared));
  const auto y = site.result.values<double>();
  const double u = site.roundoffs.stored;
  return {.sigma = tabulate(site.result.size(), [&](int64_t i) {
            // The last addition is the rounding of the result.
            const double additions = std::max(counts.at(i) - 2, 0.0);
            if (reduction == "mul") return kRoundingSigma * u * std::sqrt(additions) * std::abs(y[i]);
            const double walk = square(kRoundingSigma * u) * additions * (squares.at(i) / 2 + square(y[i]) / 3);
            // Terms of one sign are swallowed alike once their sum has outgrown them.
            const double drift = std::min(u * additions / 8, 1.0) * agreement_of(y[i], squares.at(i), counts.at(i));
            return std::sqrt(walk + square(drift * y[i]));
          })};
}

OperatorNoise sum_noise(const NoiseSite& site) {
  const Roundoffs& roundoffs = site.roundoffs;
  const int64_t count = std::max<int64_t>(term_count(site), 1);
  const bool is_plain = roundoffs.accumulator <= 0x1p-24 && roundoffs.truncated_operand == 0;
  if (is_plain && roundoffs.is_coarse_throughout && count <= kLongestNegligibleSum) return {};

  // These sums do not include the operator's own scale, which is Gemm's alpha or the 1 / K of a mean.
  const Array squares = summed_squares(site);
  const auto k = static_cast<double>(count);
  double scale = site.node.is("Gemm") ? site.node.attributes.number("alpha", 1) : 1;
  if (site.node.op->noise == NoiseRule::mean) scale = 1 / k;

  // Roundings to nearest add up as a random walk. Partial sums have a mean square of e/2 + y^2/3, where e is the sum of
  // the squared terms.
  const bool is_on_unit = roundoffs.truncated_term > 0;
  const double chain = is_on_unit || roundoffs.narrow_sum_stride > 0 ? k : std::min<double>(k, policy::kLongestChain);
  double walk = square(kRoundingSigma * roundoffs.scalar) * chain;
  // Truncation in a matrix unit, and a run of equal terms, err the same way each time.
  const bool has_equal_terms =
      std::ranges::all_of(site.inputs.first(site.node.is(Family::product) ? 2 : 1), repeats_values);
  double drift = is_on_unit || has_equal_terms ? square(roundoffs.accumulator * chain / 8) : 0;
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
            // The truncation errors of terms of either sign cancel.
            const double agreement = agreement_of(y[i], squared_terms, k);
            return std::sqrt((walk / 2 + drift) * squared_terms +
                             (walk / 3 + drift + shrinkage + cuts * agreement) * square(y[i]));
          })};
}

}  // namespace ulpscope
