#pragma once

#include <span>
#include <vector>

#include "graph/context.h"

namespace ulpscope {

// Exact arithmetic, except that a fused norm rounds its variance to a format, and its sum with epsilon again. A large
// variance then swallows epsilon, in every row alike, so that a correct kernel looks like one that has none.
class RoundedVariance : public Context {
 public:
  explicit RoundedVariance(Format format) : format_(format) {}

  static bool applies_to(const Node& node);

  std::vector<Array> evaluate(const Node& node, std::span<const Array> inputs) override;

 private:
  double rounded_sum(double variance, double epsilon) const;

  Format format_;
};

}  // namespace ulpscope
