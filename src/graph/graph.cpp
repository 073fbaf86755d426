#include "graph/graph.h"

#include <algorithm>

#include "graph/operator.h"

namespace ulpscope {

std::string_view Node::operation() const { return origin.operation.empty() ? op->name : origin.operation; }

bool Node::is(std::string_view op_name) const { return op->name == op_name; }

bool Node::is_any_of(std::initializer_list<std::string_view> op_names) const {
  return std::ranges::find(op_names, op->name) != op_names.end();
}

std::vector<const Node*> writers(const Graph& graph) {
  std::vector<const Node*> found(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) found[id] = &node;
    }
  }
  return found;
}

}  // namespace ulpscope
