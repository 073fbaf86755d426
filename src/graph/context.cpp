#include "graph/context.h"

#include <array>
#include <utility>

#include "base/error.h"
#include "graph/operator.h"

namespace ulpscope {

std::vector<Array> Context::evaluate(const Node& node, std::span<const Array> inputs) {
  return evaluate_node(node, inputs, *this);
}

void Context::multiply(const Matrix& a, const Matrix& b, const Product& c) const { gemm(a, b, c); }

double Context::sum(std::span<const double> terms) const {
  // Interleaved partial sums hide the latency of an addition, and their order is fixed.
  std::array<double, 8> partial{};
  size_t i = 0;
  for (; i + partial.size() <= terms.size(); i += partial.size()) {
#pragma GCC unroll 8
    for (size_t lane = 0; lane < partial.size(); ++lane) partial[lane] += terms[i + lane];
  }
  double total = 0;
  for (const double part : partial) total += part;
  for (; i < terms.size(); ++i) total += terms[i];
  return total;
}

Array Context::apply(std::string_view op, std::vector<Array> inputs, Attributes attributes) {
  const Node step{.op = find_operator(op, attributes), .outputs = {0}, .attributes = std::move(attributes)};
  require(step.op != nullptr, "there is no operator {}.", op);
  return evaluate(step, inputs).front();
}

}  // namespace ulpscope
