#pragma once

#include <string_view>

#include "graph/context.h"

namespace ulpscope::ops {

// Context::apply for the steps of a composite operator, in the form that reads best and compiles to a single call.
class Steps {
 public:
  explicit Steps(Context& context) : context_(context) {}

  // Operands that are empty are left out.
  Array operator()(std::string_view op, const Array& a, const Array& b = {}, const Array& c = {}) const;
  // With a constant, declared as `a` is.
  Array operator()(std::string_view op, const Array& a, double b) const;
  // x weights^T + bias, as one Gemm. The bias may be empty.
  Array linear(const Array& x, const Array& weights, const Array& bias = {}) const;

 private:
  Context& context_;
};

}  // namespace ulpscope::ops
