#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "noise/history.h"
#include "verdict/report.h"

namespace ulpscope {

// Counts the weights that the inputs never reach, such as experts that no token is sent to. A fault there cannot show.
class UnreachedWeights {
 public:
  explicit UnreachedWeights(const History& history) : history_(history) {}

  // For each node that runs. A node that runs again replaces its count.
  void see(const Node& node, std::span<const Ensemble> operands);
  // By the name of the weight.
  std::map<std::string, UnreachedSlices> slices() const;

 private:
  // The constant that a value only rearranges, or kNoValue.
  ValueId weight_behind(ValueId id) const;

  const History& history_;
  // By the node that reads it: a weight, and what that node leaves out of it.
  std::map<const Node*, std::pair<ValueId, UnreachedSlices>> unreached_;
};

}  // namespace ulpscope
