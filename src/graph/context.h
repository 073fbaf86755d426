#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graph/array.h"
#include "graph/attributes.h"
#include "graph/graph.h"
#include "numeric/gemm.h"

namespace ulpscope {

// The arithmetic that operators use. This base class rounds nothing beyond its working type. A Precision overrides it
// to predict a port's numbers, and the verdict to add noise.
class Context {
 public:
  explicit Context(Element working = Element::f64) : working_(working) {}
  virtual ~Context() = default;

  // Returns the type that floating-point results are best held in: f64, or f32 where speed matters more than the last
  // bits.
  Element working() const { return working_; }

  // Returns an input or a constant as this arithmetic would store it.
  virtual Array admit(const Value& /*value*/, Array array) { return array; }

  // Runs a node with this arithmetic.
  virtual std::vector<Array> evaluate(const Node& node, std::span<const Array> inputs);

  // Computes every matrix product of MatMul, Gemm, Conv and their like. Several threads may call it at once.
  virtual void multiply(const Matrix& a, const Matrix& b, const Product& c) const;

  // Computes every other long sum, as in reductions, norms and Softmax. Several threads may call it at once.
  virtual double sum(std::span<const double> terms) const;

  // Whether a large operator may be computed in parts. This is false if cutting could change its results.
  virtual bool may_cut() const { return true; }

  // Evaluates one step of a composite operator as a node of its own.
  Array apply(std::string_view op, std::vector<Array> inputs, Attributes attributes = {});

 private:
  Element working_;
};

}  // namespace ulpscope
