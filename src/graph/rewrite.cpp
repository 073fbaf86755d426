#include "graph/rewrite.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "graph/operator.h"

namespace ulpscope {

ValueId Rewrite::add_value(Value value) {
  value.name = fmt::format("rewrite.{}", values_.size());
  values_.push_back(std::move(value));
  return static_cast<ValueId>(graph_.values.size() + values_.size() - 1);
}

ValueId Rewrite::constant(const Array& value) {
  return literal((value.is_float() ? value.as(Element::f32) : value).to_tensor());
}

ValueId Rewrite::rounded(ValueId x, Format format) {
  return op("Cast", {x}, {{"to", Format::f32}, {"through", format}});
}

NodeBuilder::Values Rewrite::add_node(Node node) {
  for (ValueId& id : node.outputs) id = add_value({});
  for (const ValueId id : node.outputs) writers_[id] = node;
  return std::move(node.outputs);
}

ValueId Rewrite::add(Node node) {
  node.outputs.resize(1);
  return add_node(std::move(node)).front();
}

ValueId Rewrite::with_operand(Node node, size_t index, ValueId operand) {
  node.inputs.resize(std::max(node.inputs.size(), index + 1), kNoValue);
  node.inputs[index] = operand;
  return add(std::move(node));
}

ValueId Rewrite::with_attribute(Node node, std::string_view name, Attributes::Value value) {
  node.attributes.set(name, std::move(value));
  return add(std::move(node));
}

void Rewrite::replace(ValueId value, ValueId replacement) {
  writers_[value] = {.op = find_operator("Identity"), .inputs = {replacement}, .outputs = {value}};
}

Subgraph Rewrite::extract(ValueId result, std::span<const Node* const> writers,
                          FunctionRef<Boundary(ValueId)> boundary) const {
  const auto own_count = static_cast<ValueId>(graph_.values.size());
  Subgraph part;
  std::unordered_map<ValueId, ValueId> renumbered = {{kNoValue, kNoValue}};
  const auto take_value = [&](ValueId id, bool changed) {
    part.sources.push_back(id < own_count ? id : kNoValue);
    part.changed.push_back(changed);
    return renumbered[id] = part.graph.add(id < own_count ? graph_.values[id] : values_[id - own_count]);
  };
  const auto take_node = [&](Node node, bool changed) {
    node.guard = {};
    for (ValueId& id : node.inputs) {
      id = renumbered.at(id);
      changed |= id != kNoValue && part.changed[id];
    }
    // One result of several may be a boundary, or replaced.
    for (ValueId& id : node.outputs) {
      const bool is_own = id >= own_count || (changed && writers_.contains(id) && node.outputs.size() == 1);
      const bool is_taken = is_own || (id != kNoValue && !writers_.contains(id) && boundary(id) == Boundary::inside);
      id = is_taken ? take_value(id, changed) : kNoValue;
    }
    part.graph.nodes.push_back(std::move(node));
  };

  // The search is depth first, without recursion: a graph can be tens of thousands of nodes deep.
  for (std::vector<ValueId> stack = {result}; !stack.empty();) {
    const ValueId id = stack.back();
    const Boundary kind = id < own_count && !renumbered.contains(id) ? boundary(id) : Boundary::inside;
    const auto rewritten = writers_.find(id);
    const Node* node = rewritten != writers_.end() ? &rewritten->second : id < own_count ? writers[id] : nullptr;
    if (renumbered.contains(id)) {
      stack.pop_back();
    } else if (kind == Boundary::absent) {
      renumbered[id] = kNoValue;
    } else if (kind == Boundary::input) {
      const ValueId input = take_value(id, false);
      part.graph.values[input].constant.reset();
      part.graph.inputs.push_back({input, {.name = graph_.values[id].name}});
    } else if (node == nullptr) {
      take_value(id, id >= own_count);
    } else {
      const size_t depth = stack.size();
      std::copy_if(node->inputs.rbegin(), node->inputs.rend(), std::back_inserter(stack),
                   [&](ValueId operand) { return !renumbered.contains(operand); });
      if (stack.size() == depth) take_node(*node, rewritten != writers_.end());
    }
  }
  part.graph.outputs = {renumbered.at(result)};
  return part;
}

}  // namespace ulpscope
