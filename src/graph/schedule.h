#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/graph.h"

namespace ulpscope {

struct ScheduledNode {
  const Node* node = nullptr;
  // The values that no later step reads.
  std::vector<ValueId> last_uses;
};

// Returns the nodes that `wanted` depends on, in the order of execution. Nodes that only lead to known values are left
// out.
std::vector<ScheduledNode> schedule(const Graph& graph, std::span<const ValueId> wanted,
                                    FunctionRef<bool(ValueId)> is_known);

// Names a node for a message, as in `node "name" (MatMul, model.py:88)`.
std::string describe(const Graph& graph, const Node& node);

}  // namespace ulpscope
