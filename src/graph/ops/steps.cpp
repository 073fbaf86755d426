#include "graph/ops/steps.h"

namespace ulpscope::ops {
namespace {

std::vector<Array> present(const Array& a, const Array& b, const Array& c) {
  std::vector<Array> operands;
  for (const Array* operand : {&a, &b, &c}) {
    if (*operand) operands.push_back(*operand);
  }
  return operands;
}

}  // namespace

Array Steps::operator()(std::string_view op, const Array& a, const Array& b, const Array& c) const {
  return context_.apply(op, present(a, b, c));
}

Array Steps::operator()(std::string_view op, const Array& a, double b) const {
  return (*this)(op, a, Array::scalar(a.declared(), b));
}

Array Steps::linear(const Array& x, const Array& weights, const Array& bias) const {
  return context_.apply("Gemm", present(x, weights, bias), {{"transB", int64_t{1}}});
}

}  // namespace ulpscope::ops
