#include "import/coreml/emitter.h"

#include <algorithm>

#include "base/error.h"
#include "graph/operator.h"
#include "numeric/rounding.h"

namespace ulpscope::coreml {
namespace {

// Not the newest, so that other runtimes can load what is cut from the graph.
constexpr int kEmittedOpset = 21;
// Loops are unrolled, so a small file can stand for any number of values.
constexpr size_t kMostValues = 2'000'000;
constexpr int64_t kLargestFolded = 2 * int64_t{kMaxRank};

}  // namespace

void Emitter::begin(std::string_view operation, std::string_view name) {
  operation_ = operation;
  name_ = name;
}

ValueId Emitter::add(Value value, Format format) {
  require(graph_.values.size() < kMostValues, "the program has more than {} values once its loops are unrolled.",
          kMostValues);
  formats_.push_back(format);
  types_.emplace_back();
  return graph_.add(std::move(value));
}

std::string Emitter::unique(std::string_view name) {
  const std::string wanted(name);
  std::string own = wanted;
  while (!name_uses_.try_emplace(own, 1).second) own = fmt::format("{}#{}", name, ++name_uses_[wanted]);
  return own;
}

ValueId Emitter::add_temporary(std::string_view kind, Format format) {
  return add({.name = unique(fmt::format("{}/{}", name_, kind)), .temporary = true}, format);
}

ValueId Emitter::input(InputInfo info, Type type) {
  const ValueId id = add({.name = unique(info.name)}, type.format);
  types_[id] = std::move(type);
  graph_.inputs.push_back({id, std::move(info)});
  return id;
}

ValueId Emitter::constant(std::string_view name, Tensor values) {
  const ValueId id = literal(std::move(values));
  graph_.values[id].name = unique(name);
  graph_.values[id].temporary = false;
  return id;
}

ValueId Emitter::stage(ValueId value, std::string_view name, Type type) {
  value = cast(value, type.format);
  const ValueId source = value;
  const bool is_known = known(value) != nullptr;
  if (is_known || !graph_.values[value].temporary) value = guarded(value);
  if (is_known) folded_[value] = graph_.values[source].constant ? source : folded_[source];
  graph_.values[value] = {.name = unique(name)};
  types_[value] = std::move(type);
  return value;
}

const Tensor* Emitter::known(ValueId x) const {
  const auto source = folded_.find(x);
  const std::optional<Tensor>& constant = graph_.values[source == folded_.end() ? x : source->second].constant;
  return constant ? &*constant : nullptr;
}

// As the operators of the graph declare it.
Format Emitter::result_format(const Node& node, size_t result) const {
  if (node.is("Cast")) return node.attributes.format("to");
  if (node.is("QuantizeLinear")) return node.attributes.format("output_dtype");
  if (node.is_any_of({"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"})) return Format::boolean;
  if (node.is_any_of({"Shape", "Size", "ArgMax", "ArgMin", "NonZero"}) || (node.is("TopK") && result == 1)) {
    return Format::i64;
  }
  if (node.is("If")) return format(node.inputs[1 + result]);
  return format(node.inputs[node.is_any_of({"Where", "DequantizeLinear"}) ? 1 : 0]);
}

std::optional<Values> Emitter::fold(const Node& node) {
  // The size of their results has no bound.
  if (node.is_any_of({"Range", "Expand", "Tile", "Pad", "Resize"}) || is_float(result_format(node, 0))) return {};
  std::vector<Array> operands;
  for (const ValueId id : node.inputs) {
    const Tensor* values = id == kNoValue ? nullptr : known(id);
    if (values == nullptr || is_float(values->format()) || values->size() > kLargestFolded) return {};
    operands.push_back(Array::from(*values));
  }
  Values results;
  for (const Array& result : Context().evaluate(node, operands)) results.push_back(literal(result.to_tensor()));
  return results;
}

Values Emitter::append(Node node) {
  for (size_t i = 0; i < node.outputs.size(); ++i)
    node.outputs[i] = add_temporary(node.op->name, result_format(node, i));
  node.name = name_;
  node.guard = guard_;
  node.origin.operation = operation_;
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

Values Emitter::ops(std::string_view name, Values inputs, size_t results, Attributes attributes) {
  while (!inputs.empty() && inputs.back() == kNoValue) inputs.pop_back();
  const Operator* found = find_operator(name, attributes);
  require(found != nullptr, "there is no operator {}.", name);
  require(!inputs.empty() && results > 0, "it has no operands or no results.");
  Node node{.op = found,
            .inputs = std::move(inputs),
            .outputs = Values(results),
            .attributes = std::move(attributes),
            .opset = kEmittedOpset};
  if (auto folded = fold(node)) return *std::move(folded);
  return append(std::move(node));
}

ValueId Emitter::op(std::string_view name, Values inputs, Attributes attributes) {
  return ops(name, std::move(inputs), 1, std::move(attributes)).front();
}

ValueId Emitter::op(std::string_view name, std::initializer_list<ValueId> inputs) { return op(name, inputs, {}); }

ValueId Emitter::op(std::string_view name, std::initializer_list<ValueId> inputs, std::string_view key, int64_t value) {
  Attributes attributes;
  attributes.set(key, value);
  return op(name, inputs, std::move(attributes));
}

ValueId Emitter::guarded(ValueId x) {
  return append({.op = find_operator("Identity"), .inputs = {x}, .outputs = Values(1), .opset = kEmittedOpset}).front();
}

ValueId Emitter::literal(Tensor values) {
  const ValueId id = add_temporary("literal", values.format());
  types_[id] = {.format = values.format(), .shape = values.shape()};
  graph_.values[id].constant = std::move(values);
  return id;
}

ValueId Emitter::number(double value, ValueId like) { return filled({}, value, like); }

ValueId Emitter::filled(const Shape& shape, double value, ValueId like) {
  const Format own = round_to(value, format(like)) == value || !is_float(format(like)) ? format(like) : Format::f64;
  const ValueId scalar = literal(Tensor::from_values(own, {}, {&value, 1}));
  return shape.empty() ? scalar : op("Expand", {scalar, integers(shape)});
}

ValueId Emitter::integer(int64_t value) { return literal({Format::i64, {}, Bytes::adopt(Integers{value})}); }

ValueId Emitter::integers(const Integers& values) {
  return literal({Format::i64, {std::ssize(values)}, Bytes::adopt(values)});
}

ValueId Emitter::cast(ValueId x, Format to) { return format(x) == to ? x : op("Cast", {x}, {{"to", to}}); }

ValueId Emitter::reshape(ValueId x, ValueId shape) { return op("Reshape", {x, shape}, "allowzero", 1); }

ValueId Emitter::transpose(ValueId x, const Integers& order) {
  return std::ranges::is_sorted(order) ? x : op("Transpose", {x}, {{"perm", order}});
}

ValueId Emitter::slice(ValueId x, int64_t axis, int64_t begin, int64_t end) {
  return op("Slice", {x, integers({begin}), integers({end}), integers({axis})});
}

ValueId Emitter::reversed(ValueId x, const Integers& axes) {
  const auto all = [&](int64_t value) { return integers(Integers(axes.size(), value)); };
  return op("Slice", {x, all(-1), all(INT64_MIN), integers(axes), all(-1)});
}

ValueId Emitter::concat(const Values& parts, int64_t axis) { return op("Concat", parts, {{"axis", axis}}); }

ValueId Emitter::shape(ValueId x) {
  const std::optional<Type> type = types_[x];
  return type && type->is_static() ? integers(type->shape) : op("Shape", {x});
}

ValueId Emitter::extent(ValueId x, int64_t axis) {
  const std::optional<Type> type = types_[x];
  const int64_t rank = type && type->has_rank ? std::ssize(type->shape) : 0;
  const int64_t fixed = axis >= -rank && axis < rank ? type->shape[(axis + rank) % rank] : kFree;
  return fixed != kFree ? integer(fixed) : op("Gather", {shape(x), integer(axis)});
}

}  // namespace ulpscope::coreml
