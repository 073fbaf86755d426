#include "check/operator_noise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "check/noise_kernels.h"
#include "check/noise_terms.h"
#include "graph/context.h"

namespace ulpscope {
namespace {

// sigma(|x|, |y|) for an operator that maps x to y element by element.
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
  OperatorNoise noise = elementwise(site, [v](double, double y) { return v * (1 + 2 * y); });
  noise.is_non_negative = site.node.is("Sigmoid");
  return noise;
}

// Computed as 2^(x log2 e), where the product is rounded.
OperatorNoise exponential_noise(const NoiseSite& site) {
  const double v = site.roundoffs.scalar;
  return elementwise(site, [v](double x, double y) { return v * y * x / 4; });
}

// x times a gate near 0 or 1, such as (1 + erf) / 2, whose steps may each be stored.
OperatorNoise gate_noise(const NoiseSite& site) {
  const double v = site.roundoffs.scalar;
  const double gate = kRoundingSigma / 2 * site.roundoffs.stored + v;
  return elementwise(site, [=](double x, double y) { return gate * x + 2 * v * y; });
}

// Passes through a value near 1 that may be stored, as in exp(x) - 1 or log(1 + exp x).
OperatorNoise near_one_noise(const NoiseSite& site) {
  const double sigma = kRoundingSigma * site.roundoffs.stored + site.roundoffs.scalar;
  OperatorNoise noise = elementwise(site, [sigma](double, double) { return sigma; });
  noise.is_non_negative = site.node.is_any_of({"Softplus", "HardSigmoid"});
  return noise;
}

// Decomposed, it stores x - max, which is about log y.
OperatorNoise softmax_noise(const NoiseSite& site) {
  const Shape& shape = site.result.shape();
  const int64_t axis = site.node.attributes.integer("axis", -1);
  const double base =
      2 * site.roundoffs.scalar + sum_roundoff(site.roundoffs, shape[(axis + std::ssize(shape)) % shape.size()]);
  const double stored = kRoundingSigma * site.roundoffs.stored;
  if (site.node.is("LogSoftmax")) return elementwise(site, [=](double, double y) { return base + stored * (1 + y); });
  // In f32: a probability too small for it needs no noise.
  return elementwise(site,
                     [=](double, double y) { return y * (base + stored * (1 - std::log(static_cast<float>(y)))); });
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

// Sample points are computed in f32, in units of pixels: two roundings of a number half the extent, on average.
OperatorNoise resampling_noise(const NoiseSite& site) {
  if (site.node.attributes.text("mode", site.node.is("Resize") ? "nearest" : "linear") == "nearest") return {};
  const Shape& shape = site.inputs[0].shape();
  const auto extent = static_cast<double>(std::ranges::max(std::span(shape).subspan(shape.size() > 2 ? 2 : 0)));
  return weighted_mean_noise(site, kRoundingSigma * site.roundoffs.stored, site.roundoffs.scalar * extent / 8);
}

// Sums of one sign, and products, have a relative error.
OperatorNoise relative_sum_noise(const NoiseSite& site) {
  const double relative = 2 * sum_roundoff(site.roundoffs, site.inputs[0].size() / site.result.size());
  const auto y = site.result.values<double>();
  return {.sigma = tabulate(site.result.size(), [&](int64_t i) { return relative * std::abs(y[i]); })};
}

struct NoiseRule {
  std::string_view op;
  OperatorNoise (*noise)(const NoiseSite&);
};

constexpr auto kNoiseRules = std::to_array<NoiseRule>({
    {"AveragePool", pool_noise},
    {"BatchNormalization", batch_norm_noise},
    {"Celu", near_one_noise},
    {"Conv", sum_noise},
    {"ConvTranspose", sum_noise},
    {"Cos", approximation_noise},
    {"CumSum", sum_noise},
    {"Einsum", sum_noise},
    {"Elu", near_one_noise},
    {"Erf", approximation_noise},
    {"Exp", exponential_noise},
    {"Gelu", gate_noise},
    {"Gemm", sum_noise},
    {"GlobalAveragePool", sum_noise},
    {"GridSample", resampling_noise},
    {"GroupNormalization", norm_noise},
    {"HardSigmoid", near_one_noise},
    {"HardSwish", gate_noise},
    {"InstanceNormalization", norm_noise},
    {"LayerNormalization", norm_noise},
    {"Log", approximation_noise},
    {"LogSoftmax", softmax_noise},
    {"MatMul", sum_noise},
    {"Mish", gate_noise},
    {"RMSNormalization", norm_noise},
    {"ReduceL1", relative_sum_noise},
    {"ReduceL2", relative_sum_noise},
    {"ReduceMean", sum_noise},
    {"ReduceProd", relative_sum_noise},
    {"ReduceSum", sum_noise},
    {"ReduceSumSquare", relative_sum_noise},
    {"Resize", resampling_noise},
    {"Selu", near_one_noise},
    {"Sigmoid", approximation_noise},
    {"Sin", approximation_noise},
    {"Softmax", softmax_noise},
    {"Softplus", near_one_noise},
    {"Tanh", approximation_noise},
});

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

OperatorNoise operator_noise(const NoiseSite& site) {
  const auto* rule = std::ranges::find_if(kNoiseRules, [&](const NoiseRule& row) { return site.node.is(row.op); });
  if (rule == kNoiseRules.end() || site.result.size() == 0 || site.inputs[0].size() == 0) return {};
  const Array wide = site.result.as(Element::f64);
  return rule->noise({site.node, site.inputs, wide, site.roundoffs});
}

bool is_product(const Node& node) { return node.is_any_of({"MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum"}); }

}  // namespace ulpscope
