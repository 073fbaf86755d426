#include "pairing/graphs/partial_graph.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/evaluator.h"

namespace ulpscope {

PartialGraph::PartialGraph(const GraphRun& whole, std::span<const ValueId> wanted, FunctionRef<Array(ValueId)> known) {
  std::map<ValueId, Array> values;
  // The addresses of the nodes are in the order of execution.
  std::set<const Node*> nodes;
  for (std::vector<ValueId> pending(wanted.begin(), wanted.end()); !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (id == kNoValue || values.contains(id)) continue;
    const Node* writer = whole.writer_of[id];
    const Array& contents = values[id] = known(id);
    if (contents || writer == nullptr || !nodes.insert(writer).second) continue;
    pending.insert(pending.end(), writer->inputs.begin(), writer->inputs.end());
    pending.insert(pending.end(), writer->outputs.begin(), writer->outputs.end());
    pending.push_back(writer->guard.condition);
  }
  for (auto& [id, contents] : values) {
    graph_.add(whole.graph().values[id]);
    whole_ids_.push_back(id);
    known_.push_back(std::move(contents));
  }
  for (const Node* original : nodes) {
    Node& node = graph_.nodes.emplace_back(*original);
    for (ValueId& id : node.inputs) id = own_id(id);
    for (ValueId& id : node.outputs) id = own_id(id);
    node.guard.condition = own_id(node.guard.condition);
  }
  for (const ValueId id : wanted) graph_.outputs.push_back(own_id(id));
}

ValueId PartialGraph::own_id(ValueId whole_id) const {
  const auto found = std::ranges::lower_bound(whole_ids_, whole_id);
  return found == whole_ids_.end() || *found != whole_id ? kNoValue : static_cast<ValueId>(found - whole_ids_.begin());
}

void PartialGraph::run(Context& context, FunctionRef<void(ValueId, const Array&)> observe) const {
  evaluate(graph_, known_, graph_.outputs, context, [&](ValueId id, Array& value) { observe(whole_ids_[id], value); });
}

}  // namespace ulpscope
