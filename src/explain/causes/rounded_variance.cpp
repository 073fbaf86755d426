#include "explain/causes/rounded_variance.h"

#include <cmath>

#include "graph/operator.h"
#include "graph/ops/loops.h"
#include "noise/ensemble.h"
#include "noise/norm_rows.h"
#include "numeric/rounding.h"

namespace ulpscope {

bool RoundedVariance::applies_to(const Node& node) { return node.is(Family::norm) || node.is("BatchNormalization"); }

double RoundedVariance::rounded_sum(double variance, double epsilon) const {
  const double sum = round_to(round_to(variance, format_) + epsilon, format_);
  // A kernel whose variance leaves the range is not a correct one.
  return std::isnormal(sum) ? sum : variance + epsilon;
}

std::vector<Array> RoundedVariance::evaluate(const Node& node, std::span<const Array> inputs) {
  if (!applies_to(node) || inputs[0].size() == 0) return Context::evaluate(node, inputs);
  const double epsilon = node.epsilon();
  std::vector<Array> operands(inputs.begin(), inputs.end());
  if (node.is("BatchNormalization")) {
    operands[4] = unshared(inputs[4], Element::f64);
    for (double& variance : operands[4].writable<double>()) variance = rounded_sum(variance, epsilon) - epsilon;
    return Context::evaluate(node, operands);
  }

  operands[1] = ops::filled_like(inputs[1], 0, Element::f64);
  const Array biases = Context::evaluate(node, operands).front();
  std::vector<Array> results = Context::evaluate(node, inputs);
  results.front() = unshared(results.front(), Element::f64);
  const auto y = results.front().writable<double>();
  const Array x = inputs[0].as(Element::f64);
  const int64_t length = row_length(node, x.shape());
  int64_t i = 0;
  for (const Moments& row : row_moments(x.values<double>(), length)) {
    const double variance = row.variance + (node.is("RMSNormalization") ? row.mean * row.mean : 0);
    const double ratio = std::sqrt((variance + epsilon) / rounded_sum(variance, epsilon));
    for (const int64_t end = i + length; i < end; ++i) y[i] = biases.at(i) + (y[i] - biases.at(i)) * ratio;
  }
  return results;
}

}  // namespace ulpscope
