#include "graph/lift.h"

#include "graph/operator.h"

namespace ulpscope {

bool is_transparent(const Node& node) { return node.is(Family::cast) || node.is("Identity"); }

GraphFacts::GraphFacts(const Graph& graph) : graph_(graph), writers_(writers(graph)), readers_(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) readers_[id].push_back(&node);
    }
  }
}

ValueId GraphFacts::source(ValueId id) const {
  while (writer(id) != nullptr && is_transparent(*writer(id))) id = writer(id)->inputs[0];
  return id;
}

const Node* GraphFacts::made_by(ValueId id, std::initializer_list<std::string_view> ops) const {
  const Node* node = writer(source(id));
  return node != nullptr && node->is_any_of(ops) ? node : nullptr;
}

std::optional<size_t> GraphFacts::fixed_operand(const Node& node) const {
  if (is_data(node.inputs[0]) == is_data(node.inputs[1])) return std::nullopt;
  return is_data(node.inputs[0]) ? 1 : 0;
}

}  // namespace ulpscope
