#pragma once

#include <string_view>

#include "graph/context.h"

namespace ulpscope::ops {

// A shorthand for Context::apply, for the steps of a composite operator. Each step compiles to a single call.
class Steps {
 public:
  explicit Steps(Context& context) : context_(context) {}

  // Operands that are empty are left out.
  Array operator()(std::string_view op, const Array& a, const Array& b = {}, const Array& c = {}) const;
  // The constant `b` is declared in the format of `a`.
  Array operator()(std::string_view op, const Array& a, double b) const;
  // Returns x weights^T + bias, as one Gemm. The bias may be empty.
  Array linear(const Array& x, const Array& weights, const Array& bias = {}) const;

 private:
  Context& context_;
};

}  // namespace ulpscope::ops
