#include "graph/graph.h"

#include <algorithm>

#include "graph/operator.h"

namespace ulpscope {

std::string_view Node::operation() const { return origin.operation.empty() ? op->name : origin.operation; }

bool Node::is(std::string_view op_name) const { return op->name == op_name; }

bool Node::is_any_of(std::initializer_list<std::string_view> op_names) const {
  return std::ranges::find(op_names, op->name) != op_names.end();
}

bool Node::is(Family family) const { return op->family == family; }

int64_t Node::axis() const { return attributes.integer("axis", opset < 13 ? op->axis_before_opset_13 : op->axis); }

// ONNX gives every norm this default.
double Node::epsilon() const { return attributes.number("epsilon", 1e-5F); }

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
