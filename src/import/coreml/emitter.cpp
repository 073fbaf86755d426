#include "import/coreml/emitter.h"

#include "base/error.h"
#include "graph/operator.h"
#include "numeric/rounding.h"

namespace ulpscope::coreml {
namespace {

// Loops are unrolled, so a small file can stand for any number of values.
constexpr size_t kMostValues = 2'000'000;
constexpr int64_t kLargestFolded = 2 * int64_t{kMaxRank};

}  // namespace

ValueId Emitter::add_value(Value value) {
  require(graph().values.size() < kMostValues, "the program has more than {} values once its loops are unrolled.",
          kMostValues);
  std::optional<Type>& type = types_.emplace_back();
  if (value.constant) type = {.format = value.constant->format(), .shape = value.constant->shape()};
  // The caller sets the format of an input or a result.
  formats_.push_back(type ? type->format : Format::f32);
  return GraphBuilder::add_value(std::move(value));
}

ValueId Emitter::input(InputInfo info, Type type) {
  const ValueId id = GraphBuilder::input(std::move(info));
  graph().values[id].name = unique(graph().values[id].name);
  formats_[id] = type.format;
  types_[id] = std::move(type);
  return id;
}

ValueId Emitter::constant(std::string_view name, Tensor values) {
  const ValueId id = literal(std::move(values));
  graph().values[id].name = unique(name);
  graph().values[id].temporary = false;
  return id;
}

ValueId Emitter::stage(ValueId value, std::string_view name, Type type) {
  value = cast(value, type.format);
  const ValueId source = value;
  const bool is_known = known(value) != nullptr;
  if (is_known || !graph().values[value].temporary) value = guarded(value);
  if (is_known) folded_[value] = graph().values[source].constant ? source : folded_[source];
  graph().values[value] = {.name = unique(name)};
  types_[value] = std::move(type);
  return value;
}

const Tensor* Emitter::known(ValueId x) const {
  const auto source = folded_.find(x);
  const std::optional<Tensor>& constant = graph().values[source == folded_.end() ? x : source->second].constant;
  return constant ? &*constant : nullptr;
}

// Returns the format that the graph's operator declares for a result.
Format Emitter::result_format(const Node& node, size_t result) const {
  if (node.is("Cast")) return node.attributes.format("to");
  if (node.is("QuantizeLinear")) return node.attributes.format("output_dtype");
  if (node.is(Family::comparison)) return Format::boolean;
  const bool is_index = node.is(Family::ranking) && (!node.is("TopK") || result == 1);
  if (is_index || node.is(Family::extent) || node.is("NonZero")) return Format::i64;
  if (node.is("If")) return format(node.inputs[1 + result]);
  return format(node.inputs[node.is_any_of({"Where", "DequantizeLinear"}) ? 1 : 0]);
}

std::optional<Values> Emitter::fold(const Node& node) {
  // These operators are not folded, because the size of their results has no bound.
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
  node.name = stage_name();
  node.guard = guard_;
  Values results = GraphBuilder::add_node(std::move(node));
  for (size_t i = 0; i < results.size(); ++i) formats_[results[i]] = result_format(graph().nodes.back(), i);
  return results;
}

Values Emitter::add_node(Node node) {
  require(!node.inputs.empty() && !node.outputs.empty(), "it has no operands or no results.");
  if (auto folded = fold(node)) return *std::move(folded);
  return append(std::move(node));
}

ValueId Emitter::guarded(ValueId x) {
  return append({.op = find_operator("Identity"), .inputs = {x}, .outputs = Values(1)}).front();
}

ValueId Emitter::number(double value, ValueId like) { return filled({}, value, like); }

ValueId Emitter::filled(const Shape& shape, double value, ValueId like) {
  const Format own = round_to(value, format(like)) == value || !is_float(format(like)) ? format(like) : Format::f64;
  const ValueId scalar = literal(own, {}, {&value, 1});
  return shape.empty() ? scalar : expand(scalar, shape);
}

ValueId Emitter::cast(ValueId x, Format to) { return format(x) == to ? x : op("Cast", {x}, {{"to", to}}); }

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
