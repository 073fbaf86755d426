#include "noise/operator_noise.h"

#include <algorithm>
#include <cmath>

#include "graph/context.h"
#include "noise/noise_kernels.h"
#include "noise/noise_terms.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

// Returns noise of standard deviation sigma(|x|, |y|), for an operator that maps x to y element by element.
template <typename Sigma>
OperatorNoise elementwise(const NoiseSite& site, const Sigma& sigma) {
  const Array input = site.inputs[0].as(Element::f64);
  const auto x = input.values<double>();
  const auto y = site.result.values<double>();
  return {.sigma = tabulate(site.result.size(), [&](int64_t i) { return sigma(std::abs(x[i]), std::abs(y[i])); })};
}

// Polynomial and table approximations bound their absolute error, not their relative one.
OperatorNoise approximation_noise(const NoiseSite& site) {
  const double v = site.roundoffs.scalar;
  return elementwise(site, [v](double, double y) { return v * (1 + 2 * y); });
}

// Kernels compute exp(x) as 2^(x log2 e), where the product is rounded.
OperatorNoise exponential_noise(const NoiseSite& site) {
  const double v = site.roundoffs.scalar;
  return elementwise(site, [v](double x, double y) { return v * y * x / 4; });
}

// The operator is x times a gate near 0 or 1, such as (1 + erf) / 2, whose steps may each be stored.
OperatorNoise gate_noise(const NoiseSite& site) {
  const double v = site.roundoffs.scalar;
  const double gate = kRoundingSigma / 2 * site.roundoffs.stored + v;
  return elementwise(site, [=](double x, double y) { return gate * x + 2 * v * y; });
}

// The operator passes through a value near 1 that may be stored, as in exp(x) - 1 or log(1 + exp x).
OperatorNoise near_one_noise(const NoiseSite& site) {
  const double sigma = kRoundingSigma * site.roundoffs.stored + site.roundoffs.scalar;
  return elementwise(site, [sigma](double, double) { return sigma; });
}

// A mask that covers a whole row erases its scores, if the stored sums cannot tell them apart. A port with a milder
// mask or wider sums keeps them, and one with an infinite mask may give zeros, so the row may be any distribution. The
// elements of a distribution have an RMS of at most 1 / sqrt(length).
void add_noise_of_erased_rows(const NoiseSite& site, int64_t length, int64_t stride, std::span<float> sigma) {
  const Array& scores = site.inputs[0];
  const double level = std::min(policy::kMaskLevel, -1 / site.roundoffs.stored);
  const auto is_erased = [&](int64_t i) { return scores.at(i) < level && std::isfinite(scores.at(i)); };
  for (int64_t row = 0; row < scores.size() / length; ++row) {
    const int64_t first = row / stride * length * stride + row % stride;
    int64_t erased = 0;
    while (erased < length && is_erased(first + erased * stride)) ++erased;
    for (int64_t i = 0; erased == length && i < length; ++i)
      sigma[first + i * stride] = static_cast<float>(1 / (policy::kRmsLimit * std::sqrt(length)));
  }
}

// A port that decomposes a softmax stores x - max, which is about log y.
OperatorNoise softmax_noise(const NoiseSite& site) {
  const Shape& shape = site.result.shape();
  const auto later_axes = std::span(shape).subspan((site.node.axis() + std::ssize(shape)) % shape.size());
  // Before opset 13, the axes from `axis` on count as one.
  const int64_t length = site.node.opset < 13 ? element_count(later_axes) : later_axes.front();
  const double base = 2 * site.roundoffs.scalar + sum_roundoff(site.roundoffs, length);
  const double stored = kRoundingSigma * site.roundoffs.stored;
  if (site.node.op->noise == NoiseRule::log_softmax)
    return elementwise(site, [=](double, double y) { return base + stored * (1 + y); });
  // The logarithm is taken in f32, since a probability that underflows f32 needs no noise.
  OperatorNoise noise =
      elementwise(site, [=](double, double y) { return y * (base + stored * (1 - std::log(static_cast<float>(y)))); });
  add_noise_of_erased_rows(site, length, element_count(later_axes) / length, noise.sigma);
  return noise;
}

// A weighted mean errs in proportion to the same mean of magnitudes.
OperatorNoise weighted_mean_noise(const NoiseSite& site, double weight_error, double position_error) {
  std::vector<Array> operands(site.inputs.begin(), site.inputs.end());
  operands[0] = Context().apply("Abs", {operands[0]});
  const Array sizes = site.evaluate_with(operands);
  const auto size = sizes.values<double>();
  // A sample point that moves takes in a neighbour that had no weight, hence the typical size of each channel's image.
  const Shape& shape = site.inputs[0].shape();
  const int64_t images = shape.size() > 2 && site.result.shape()[1] == shape[1] ? shape[0] * shape[1] : 1;
  const Array magnitudes = operands[0].as(Element::f64);
  const int64_t pixels = magnitudes.size() / images;
  const std::vector<float> typical = tabulate(images, [&](int64_t image) {
    return Context().sum(magnitudes.values<double>().subspan(image * pixels, pixels)) / static_cast<double>(pixels);
  });
  const int64_t count = site.result.size();
  return {.sigma = tabulate(count, [&](int64_t i) {
            return weight_error * std::abs(size[i]) +
                   position_error * (std::abs(size[i]) + typical[i * images / count]);
          })};
}

OperatorNoise pool_noise(const NoiseSite& site) {
  const int64_t terms = element_count(site.node.attributes.integers("kernel_shape"));
  return weighted_mean_noise(site, site.roundoffs.scalar + sum_roundoff(site.roundoffs, terms), 0);
}

// Sample points are computed in f32, in units of pixels: two roundings of a number half the extent, on average. The
// polynomial of a cubic weight adds about one roundoff of its own.
OperatorNoise resampling_noise(const NoiseSite& site) {
  if (site.node.attributes.text("mode", "linear") == "nearest") return {};
  const Shape& shape = site.inputs[site.node.is("MatMul") ? 1 : 0].shape();
  const auto extent = static_cast<double>(std::ranges::max(std::span(shape).subspan(shape.size() > 2 ? 2 : 0)));
  const double weight_error = kRoundingSigma * site.roundoffs.stored;
  OperatorNoise noise =
      weighted_mean_noise(site, weight_error, site.roundoffs.position * extent / 8 + site.roundoffs.scalar);
  // A few stored weights serve the whole image, and they need not add up to one.
  noise.row_length = site.result.size();
  noise.row_patterns = {tabulate(noise.row_length, [&](int64_t i) { return weight_error * site.result.at(i); })};
  return noise;
}

// Sums of one sign, and products, have a relative error.
OperatorNoise relative_sum_noise(const NoiseSite& site) {
  const double relative = 2 * sum_roundoff(site.roundoffs, site.inputs[0].size() / site.result.size());
  const auto y = site.result.values<double>();
  return {.sigma = tabulate(site.result.size(), [&](int64_t i) { return relative * std::abs(y[i]); })};
}

// In any order, the square of a partial sum is on average about half of the sum's square and the operands' together.
OperatorNoise operand_sum_noise(const NoiseSite& site) {
  const auto count = static_cast<double>(site.inputs.size());
  if (count <= 2) return {};
  std::vector<Array> squares;
  squares.reserve(site.inputs.size());
  for (const Array& input : site.inputs) {
    const Array x = input.as(Element::f64);
    squares.push_back(Context().apply("Mul", {x, x}));
  }
  const Array energy = site.evaluate_with(squares);
  const double weight = site.node.is("Mean") ? 1 / count : 1;
  const double roundoff = kRoundingSigma * site.roundoffs.stored;
  return {.sigma = tabulate(site.result.size(), [&](int64_t i) {
            return roundoff * std::sqrt((count - 2) * (weight * energy.at(i) + std::pow(site.result.at(i), 2)) / 2);
          })};
}

// Each term so far has brought one rounding. A running log-sum-exp also takes a logarithm near 1 for each.
OperatorNoise running_noise(const NoiseSite& site) {
  const bool is_logarithm = site.node.op->noise == NoiseRule::running_log_sum;
  const Array axis = is_logarithm ? Array::scalar(Format::i64, static_cast<double>(site.node.axis())) : site.inputs[1];
  const Array ones = Context().apply(
      "Expand", {Array::scalar(Format::f64, 1), Array::of(Format::i64, {site.result.rank()}, site.result.shape())});
  const Array counts = Context().apply("CumSum", {ones, axis}, site.node.attributes);
  const double roundoff = kRoundingSigma * std::max(site.roundoffs.scalar, site.roundoffs.accumulator);
  const auto y = site.result.values<double>();
  return {.sigma = tabulate(site.result.size(), [&](int64_t i) {
            return roundoff * std::sqrt(counts.at(i)) * (std::abs(y[i]) + (is_logarithm ? 1 : 0));
          })};
}

OperatorNoise non_negative(OperatorNoise noise) {
  noise.is_non_negative = true;
  return noise;
}

template <typename T>
void add_row_noise(const OperatorNoise& noise, std::span<T> values, Seed seed) {
  for (const std::vector<float>& pattern : noise.row_patterns) {
    seed = seed.then(0);
    for (size_t first = 0; first < values.size(); first += noise.row_length) {
      const size_t row = first / noise.row_length % noise.distinct_rows;
      const float draw = bell_draw(static_cast<uint32_t>(seed.then(row * noise.row_length).bits()));
      for (size_t i = first; i < first + noise.row_length; ++i) values[i] += draw * pattern[i];
    }
  }
  for (size_t i = 0; noise.is_non_negative && i < values.size(); ++i) values[i] = std::abs(values[i]);
}

}  // namespace

void OperatorNoise::add_to(Array& values, Seed seed) const {
  add_noise(values, sigma, seed);
  if (values.element() == Element::f32) {
    add_row_noise(*this, values.writable<float>(), seed);
  } else {
    add_row_noise(*this, values.writable<double>(), seed);
  }
}

Array NoiseSite::evaluate_with(std::span<const Array> operands) const {
  return Context().evaluate(node, operands).front().as(Element::f64);
}

namespace {

OperatorNoise noise_of_rule(const NoiseSite& given) {
  if (OperatorNoise noise = given.roundoffs.has_shader_functions ? shader_noise(given) : OperatorNoise();
      !noise.empty())
    return noise;
  const NoiseRule rule = given.node.op->noise;
  if (rule == NoiseRule::none || rule == NoiseRule::correctly_rounded) return {};
  if (given.result.size() == 0 || given.inputs[0].size() == 0) return {};
  const Array wide = given.result.as(Element::f64);
  const NoiseSite site{given.node, given.inputs, wide, given.roundoffs};
  switch (rule) {
    case NoiseRule::none:
    case NoiseRule::correctly_rounded: break;
    case NoiseRule::scatter_sum: return scatter_noise(site);
    case NoiseRule::sum:
    case NoiseRule::mean:
    case NoiseRule::running_sum: return sum_noise(site);
    case NoiseRule::operand_sum: return operand_sum_noise(site);
    case NoiseRule::relative_sum: return relative_sum_noise(site);
    case NoiseRule::running_product:
    case NoiseRule::running_log_sum: return running_noise(site);
    case NoiseRule::fourier: return fourier_noise(site);
    case NoiseRule::approximation: return approximation_noise(site);
    case NoiseRule::positive_approximation: return non_negative(approximation_noise(site));
    case NoiseRule::exponential: return exponential_noise(site);
    case NoiseRule::gate: return gate_noise(site);
    case NoiseRule::near_one: return near_one_noise(site);
    case NoiseRule::positive_near_one: return non_negative(near_one_noise(site));
    case NoiseRule::softmax:
    case NoiseRule::log_softmax: return softmax_noise(site);
    case NoiseRule::pool: return pool_noise(site);
    case NoiseRule::resampling: return resampling_noise(site);
    case NoiseRule::norm: return norm_noise(site);
    case NoiseRule::batch_norm: return batch_norm_noise(site);
  }
  return {};
}

// A kernel may take Gemm's alpha and beta in its storage format, as cublasHgemm does. Each then scales its whole term
// by the same wrong amount, which no independent error would cover.
void add_rounded_factors(const NoiseSite& site, OperatorNoise& noise) {
  const auto relative_error = [&](std::string_view name) {
    int exponent = 0;
    const double significand = std::frexp(site.node.attributes.number(name, 1), &exponent);
    return significand == 0 ? 0 : std::remainder(significand, site.roundoffs.stored) / significand;
  };
  const double of_alpha = relative_error("alpha");
  const double of_beta = relative_error("beta");
  if (of_alpha == 0 && of_beta == 0) return;
  const int64_t size = site.result.size();
  const Array product = site.evaluate_with(site.inputs.first(2));
  noise.sigma.resize(size);
  noise.row_length = size;
  noise.row_patterns = {tabulate(size, [&](int64_t i) { return of_alpha * product.at(i); }),
                        tabulate(size, [&](int64_t i) { return of_beta * (site.result.at(i) - product.at(i)); })};
}

}  // namespace

OperatorNoise operator_noise(const NoiseSite& site) {
  OperatorNoise noise = noise_of_rule(site);
  if (site.node.is("Gemm") && site.roundoffs.stored > 0) add_rounded_factors(site, noise);
  return noise;
}

}  // namespace ulpscope
