#pragma once

#include "graph/context.h"
#include "numeric/precision.h"

namespace ulpscope {

// The arithmetic of a port that computes in a given Precision.
class Emulation : public Context {
 public:
  Emulation(const Graph& graph, const Precision& precision);

  Array admit(const Value& value, Array array) override;
  std::vector<Array> evaluate(const Node& node, std::span<const Array> inputs) override;

  // A stage, in the format that it is stored in.
  Tensor stored(const Array& array) const;

 private:
  Array rounded(const Array& array) const;

  const Graph& graph_;
  bool rounds_;
};

}  // namespace ulpscope
