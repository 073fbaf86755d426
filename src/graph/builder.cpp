#include "graph/builder.h"

#include "base/error.h"
#include "graph/operator.h"

namespace ulpscope {
namespace {

// Not the newest, so that other runtimes can load what is cut from such a graph.
constexpr int kBuilderOpset = 21;

}  // namespace

ValueId GraphBuilder::input(InputInfo info) {
  const ValueId id = graph_.add({.name = info.name});
  graph_.inputs.push_back({id, std::move(info)});
  return id;
}

ValueId GraphBuilder::weight(std::string name, Tensor values) {
  return graph_.add({.name = std::move(name), .constant = std::move(values)});
}

void GraphBuilder::begin(std::string stage, std::string module) {
  stage_ = std::move(stage);
  module_ = std::move(module);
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

ValueId GraphBuilder::add_temporary(std::string_view kind) {
  std::string name = fmt::format("{}/{}", stage_, kind);
  if (const int use = ++name_uses_[name]; use > 1) name += fmt::format("#{}", use);
  return graph_.add({.name = std::move(name), .temporary = true});
}

ValueId GraphBuilder::literal(Format format, Shape shape, std::span<const double> values) {
  const ValueId id = add_temporary("literal");
  graph_.values[id].constant = Tensor::from_values(format, std::move(shape), values);
  return id;
}

ValueId GraphBuilder::integers(std::vector<int64_t> values, Shape shape) {
  const ValueId id = add_temporary("literal");
  graph_.values[id].constant = Tensor(Format::i64, std::move(shape), Bytes::adopt(std::move(values)));
  return id;
}

ValueId GraphBuilder::op(std::string_view name, std::vector<ValueId> inputs, Attributes attributes) {
  const Operator* found = find_operator(name, attributes);
  require(found != nullptr, "there is no operator {}.", name);
  const ValueId result = add_temporary(name);
  graph_.nodes.push_back({.op = found,
                          .inputs = std::move(inputs),
                          .outputs = {result},
                          .attributes = std::move(attributes),
                          .opset = kBuilderOpset,
                          .origin = {.module = module_}});
  return result;
}

ValueId GraphBuilder::transpose(ValueId x, std::vector<int64_t> order) {
  return op("Transpose", {x}, {{"perm", std::move(order)}});
}

ValueId GraphBuilder::slice(ValueId x, int64_t axis, int64_t begin, int64_t end) {
  return op("Slice", {x, integers({begin}), integers({end}), integers({axis})});
}

ValueId GraphBuilder::gather(ValueId x, int64_t axis, ValueId indices) {
  return op("Gather", {x, indices}, {{"axis", axis}});
}

ValueId GraphBuilder::concat(std::vector<ValueId> pieces, int64_t axis) {
  return pieces.size() == 1 ? pieces[0] : op("Concat", std::move(pieces), {{"axis", axis}});
}

}  // namespace ulpscope
