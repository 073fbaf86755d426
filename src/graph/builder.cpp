#include "graph/builder.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "graph/operator.h"

namespace ulpscope {
namespace {

// This is not the newest opset, so that other runtimes can load what is cut from a built graph.
constexpr int kBuilderOpset = 21;

}  // namespace

ValueId NodeBuilder::literal(Format format, Shape shape, std::span<const double> values) {
  return literal(Tensor::from_values(format, std::move(shape), values));
}

ValueId NodeBuilder::integers(Integers values, Shape shape) {
  return literal(Tensor(Format::i64, std::move(shape), Bytes::adopt(std::move(values))));
}

NodeBuilder::Values NodeBuilder::ops(std::string_view name, Values inputs, size_t results, Attributes attributes) {
  while (!inputs.empty() && inputs.back() == kNoValue) inputs.pop_back();
  const Operator* found = find_operator(name, attributes);
  require(found != nullptr, "there is no operator {}.", name);
  return add_node(
      {.op = found, .inputs = std::move(inputs), .outputs = Values(results), .attributes = std::move(attributes)});
}

ValueId NodeBuilder::op(std::string_view name, Values inputs, Attributes attributes) {
  return ops(name, std::move(inputs), 1, std::move(attributes)).front();
}

ValueId NodeBuilder::op(std::string_view name, std::initializer_list<ValueId> inputs) {
  return op(name, Values(inputs));
}

ValueId NodeBuilder::op(std::string_view name, std::initializer_list<ValueId> inputs, std::string_view key,
                        int64_t value) {
  Attributes attributes;
  attributes.set(key, value);
  return op(name, inputs, std::move(attributes));
}

ValueId NodeBuilder::transpose(ValueId x, const Integers& order) {
  return std::ranges::is_sorted(order) ? x : op("Transpose", {x}, {{"perm", order}});
}

ValueId NodeBuilder::slice(ValueId x, int64_t axis, int64_t begin, int64_t end) {
  return op("Slice", {x, integers({begin}), integers({end}), integers({axis})});
}

ValueId NodeBuilder::reversed(ValueId x, const Integers& axes) {
  const auto all = [&](int64_t value) { return integers(Integers(axes.size(), value)); };
  return op("Slice", {x, all(-1), all(INT64_MIN), integers(axes), all(-1)});
}

ValueId NodeBuilder::concat(Values parts, int64_t axis) { return op("Concat", std::move(parts), {{"axis", axis}}); }

ValueId NodeBuilder::concat_if_several(Values parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : concat(std::move(parts), axis);
}

ValueId GraphBuilder::input(InputInfo info) {
  const ValueId id = add_value({.name = info.name});
  graph_.inputs.push_back({id, std::move(info)});
  return id;
}

ValueId GraphBuilder::weight(std::string name, Tensor values) {
  return add_value({.name = std::move(name), .constant = std::move(values)});
}

void GraphBuilder::begin(std::string_view stage, Origin origin) {
  stage_ = stage;
  origin_ = std::move(origin);
}

ValueId GraphBuilder::stage(ValueId value) {
  // A stage takes its place in the order from its node, and an earlier value may be in use under its own name.
  const bool is_newest = !graph_.nodes.empty() && graph_.nodes.back().outputs[0] == value;
  if (!is_newest || !graph_.values[value].temporary) value = op("Identity", {value});
  graph_.values[value] = {.name = stage_};
  return value;
}

void GraphBuilder::output(ValueId stage, std::vector<std::string> parts) {
  graph_.values[stage].parts = std::move(parts);
  graph_.outputs.push_back(stage);
}

std::string GraphBuilder::unique(std::string_view name) {
  const std::string wanted(name);
  std::string own = wanted;
  while (!name_uses_.try_emplace(own, 1).second) own = fmt::format("{}#{}", name, ++name_uses_[wanted]);
  return own;
}

Value GraphBuilder::temporary(std::string_view kind) {
  return {.name = unique(fmt::format("{}/{}", stage_, kind)), .temporary = true};
}

ValueId GraphBuilder::add_literal(Tensor values) {
  Value value = temporary("literal");
  value.constant = std::move(values);
  return add_value(std::move(value));
}

NodeBuilder::Values GraphBuilder::add_node(Node node) {
  for (ValueId& id : node.outputs) id = add_value(temporary(node.op->name));
  node.opset = kBuilderOpset;
  node.origin = origin_;
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

std::vector<int64_t> exchanged_axes(size_t rank, size_t first, size_t second) {
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[first], order[second]);
  return order;
}

}  // namespace ulpscope
