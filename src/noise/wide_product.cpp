#include "noise/wide_product.h"

#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "graph/context.h"
#include "noise/ensemble.h"
#include "noise/noise_kernels.h"
#include "noise/noise_terms.h"

namespace ulpscope {
namespace {

// A weight with fewer elements than this stays in a core's cache.
constexpr int64_t kSmallestWideWeight = 1 << 16;
// With this many channels, no two copies take their draws from the same channel or from closely neighbouring ones.
constexpr int64_t kFewestChannels = 4 * int64_t{kCopies};
// This limits the stacked deviations and their products together. With more rows than that, packing the weight again is
// cheap.
constexpr int64_t kMostStackedElements = 1 << 21;

int64_t channels_of(const Node& node, const Shape& weight) {
  return node.is("Conv") || node.attributes.integer("transB", 0) != 0 ? weight.front() : weight.back();
}

Array product_of(const Node& node, const Array& x, const Array& weight, Element working) {
  return Context(working).evaluate(node, {{x, weight}}).front();
}

// The deviations of `count` copies of x, one after another along its first axis.
Array stacked_deviations(const WideProduct& product, const Array& x, int first, int count) {
  Shape shape = x.shape();
  shape.front() *= count;
  Array stack(Element::f32, x.declared(), shape);
  parallel_for_each(count, [&](int64_t index) {
    find_deviations(product.operand_copy(0, first + static_cast<int>(index)), x.values<double>(),
                    stack.writable<float>().subspan(index * x.size(), x.size()));
  });
  return stack;
}

// What rounding the weight does to each element of the result: sigma times a score.
struct WeightError {
  std::vector<float> sigma;
  std::vector<float> score;
};

Array rounding_variance(const Array& weight, const Grid& grid) {
  const Array narrow = weight.as(Element::f32);
  const auto values = narrow.values<float>();
  Array variance(Element::f32, weight.declared(), weight.shape());
  const auto results = variance.writable<float>();
  const double flushed_below = grid.flushes_subnormals ? grid.min_normal() : 0;
  const double width = grid.width() / std::sqrt(12.0);
  parallel_for(weight.size(), 1 << 16, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const double size = std::abs(values[i]);
      const double sigma = size < flushed_below ? size : std::min(size, width * grid.step(size));
      results[i] = static_cast<float>(sigma * sigma);
    }
  });
  return variance;
}

WeightError weight_error(const WideProduct& product) {
  if (!product.weight_grid)
    return {std::vector<float>(product.result.size()), std::vector<float>(product.result.size())};
  const Grid& grid = *product.weight_grid;
  const Array& x = product.operands[0];
  const Array& weight = product.operands[1];
  const Array errors = Context(grid.element()).apply("Sub", {jittered(weight, grid, product.seed), weight});
  const Array drawn = product_of(product.node, x, errors.as(Element::f32), Element::f32).as(Element::f32);
  // The variance is computed in f64, since the square of a bf16 number may not fit an f32.
  const Array variance =
      product_of(product.node, Context().apply("Mul", {x, x}), rounding_variance(weight, grid), Element::f64);
  const auto variances = variance.values<double>();
  const auto draws = drawn.values<float>();
  WeightError error{.sigma = tabulate(drawn.size(), [&](int64_t i) { return std::sqrt(variances[i]); })};
  error.score = tabulate(drawn.size(), [&](int64_t i) { return draws[i] / error.sigma[i]; });
  return error;
}

// Adds what is particular to each channel to one copy's deviations: the weight's error, and the bias's.
void add_channel_errors(const WideProduct& product, const WeightError& error, int copy, std::span<float> deviations) {
  const int64_t channels = channels_of(product.node, product.operands[1].shape());
  const int64_t run = product.node.is("Conv") ? element_count(std::span(product.result.shape()).subspan(2)) : 1;
  const int64_t period = channels * run;
  std::vector<float> signs(period);
  std::vector<float> offsets(period);
  const Array bias = product.operands.size() > 2 ? product.operands[2] : Array();
  const Array own_bias = bias ? product.operand_copy(2, copy) : Array();
  for (int64_t channel = 0; channel < channels; ++channel) {
    std::fill_n(&signs[channel * run], run, product.seed.then(copy).then(channel).uniform() < 0.5 ? -1.0F : 1.0F);
    if (bias) std::fill_n(&offsets[channel * run], run, static_cast<float>(own_bias.at(channel) - bias.at(channel)));
  }
  const int64_t shift = copy * channels / kCopies * run;
  std::vector<float> scores(period);
  for (int64_t first = 0; first < std::ssize(deviations); first += period) {
    const auto own = std::span(error.score).subspan(first, period);
    std::ranges::rotate_copy(own, own.begin() + shift, scores.begin());
    add_scaled_scores(deviations.subspan(first, period),
                      {&error.sigma[first], scores.data(), signs.data(), offsets.data()});
  }
}

}  // namespace

bool is_wide_product(const Node& node, std::span<const Array> operands, const Array& result, Element working) {
  if (!node.is_any_of({"MatMul", "Gemm", "Conv"})) return false;
  const Array& weight = operands[1];
  const Attributes& attributes = node.attributes;
  const bool is_plain = attributes.integer("transA", 0) == 0 && attributes.number("alpha", 1) == 1 &&
                        attributes.number("beta", 1) == 1 && (node.is("Conv") || weight.rank() == 2);
  const bool has_rows = operands[0].rank() > 1 && operands[0].size() > 0;
  if (!is_plain || !has_rows || weight.size() < kSmallestWideWeight) return false;
  const int64_t channels = channels_of(node, weight.shape());
  // Taking the deviations and putting them back costs about two passes over the operand and the result. That saves a
  // pass over the weight, and half of each multiply-add that would be in f64. A pass over one element costs as much as
  // 32 such halves.
  const int64_t saved = weight.size() + (working == Element::f64 ? result.size() * (weight.size() / channels) / 32 : 0);
  if (saved < 2 * (operands[0].size() + result.size())) return false;
  const bool has_other_bias = operands.size() > 2 && operands[2] && operands[2].shape() != Shape{channels};
  return channels >= kFewestChannels && !has_other_bias;
}

std::vector<Array> WideProduct::copies(Element element) const {
  const Array x = operands[0].as(Element::f64);
  const Array exact = result.as(Element::f64);
  const WeightError error = weight_error(*this);
  const auto together =
      static_cast<int>(std::clamp<int64_t>(kMostStackedElements / (x.size() + exact.size()), 1, kCopies));
  std::vector<Array> results(kCopies);
  for (int first = 0; first < kCopies; first += together) {
    const int count = std::min(together, kCopies - first);
    Array stack = product_of(node, stacked_deviations(*this, x, first, count), operands[1], Element::f32);
    stack = unshared(std::move(stack), Element::f32);
    parallel_for_each(count, [&](int64_t index) {
      const auto deviations = stack.writable<float>().subspan(index * exact.size(), exact.size());
      add_channel_errors(*this, error, first + static_cast<int>(index), deviations);
      results[first + index] = with_deviations(exact, deviations, element);
    });
  }
  return results;
}

}  // namespace ulpscope
