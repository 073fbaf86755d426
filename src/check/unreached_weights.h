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

  // Takes note of a node that runs. A node that runs again replaces its count.
  void see(const Node& node, std::span<const Ensemble> operands);
  // Returns the unreached slices by the name of their weight.
  std::map<std::string, UnreachedSlices> slices() const;

 private:
  // Returns the constant that a value only rearranges or casts, or kNoValue.
  ValueId weight_behind(ValueId id) const;

  const History& history_;
  // For each node that reads a weight, this has the weight and the slices that the node leaves out.
  std::map<const Node*, std::pair<ValueId, UnreachedSlices>> unreached_;
};

}  // namespace ulpscope
