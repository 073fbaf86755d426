#include "import/onnx/lowering.h"

#include <utility>

#include "base/error.h"
#include "graph/own_attributes.h"

namespace ulpscope::onnx {
namespace {

constexpr const char* kBrokenPremise =
    "it was unrolled for these inputs, but with the port's values or its rounding a loop takes another number of "
    "turns, "
    "or a sequence has other elements. Use inputs that leave the conditions a clear margin, or compare with a recorded "
    "run by `ulpscope diff`.";

}  // namespace

Lowering::Lowering(Draft& owner, Node source, std::string_view operation)
    : draft(owner), node(std::move(source)), operation_(operation) {}

ValueId Lowering::tensor(size_t index) const {
  require(has_input(index), "operand {} is missing.", index);
  require(draft.sequence(node.inputs[index]) == nullptr, "operand {} must be a tensor, but is a sequence.", index);
  return node.inputs[index];
}

Sequence Lowering::sequence(size_t index) const {
  const Sequence* found = has_input(index) ? draft.sequence(node.inputs[index]) : nullptr;
  require(found != nullptr, "operand {} must be a sequence.", index);
  return *found;
}

Attributes Lowering::attributes_among(std::initializer_list<std::string_view> names) const {
  Attributes found;
  for (const std::string_view name : names) {
    if (const Attributes::Value* value = node.attributes.find(name)) found.set(name, *value);
  }
  return found;
}

void Lowering::refuse_input(size_t index, std::string_view name) const {
  require(!has_input(index), "the input {} is not supported. Export the model without it.", name);
}

void Lowering::refuse_result(size_t result, std::string_view name) const {
  require(!wants(result), "the output {} is not supported. Export the model without it.", name);
}

void Lowering::refuse_unless(std::string_view attribute, int64_t usual) const {
  const int64_t value = node.attributes.integer(attribute, usual);
  require(value == usual, "{} = {} is not supported. Export the model with {}.", attribute, value, usual);
}

int64_t Lowering::decide(ValueId value, std::string_view what) {
  const Array found = draft.evaluator->value(value);
  require(found && !found.is_float(), "{} must be an integer or a boolean.", what);
  if (found.size() != 1) fail("{} must be one value, but has shape {}.", what, shape_text(found.shape()));
  if (!draft.graph.values[value].constant) rely_on(op("Equal", {value, literal(found.to_tensor())}));
  return found.values<int64_t>()[0];
}

// Premises are joined by If and not by And, because a later premise may lie in a branch that only the earlier ones lead
// to.
void Lowering::rely_on(ValueId other) {
  if (other == kNoValue || other == premise_) return;
  premise_ = premise_ == kNoValue ? other : op("If", {premise_, other, truth(false)});
}

void Lowering::give(size_t result, ValueId value) {
  if (const Sequence* elements = draft.sequence(value)) return give(result, *elements);
  if (!wants(result)) return;
  if (premise_ == kNoValue)
    return append({.op = find_operator("Identity"), .inputs = {value}, .outputs = {node.outputs[result]}});
  append({.op = find_operator("If"),
          .inputs = {premise_, value},
          .outputs = {node.outputs[result]},
          .attributes = {{std::string(kErrorIfFalse), std::string(kBrokenPremise)}}});
}

void Lowering::give(size_t result, Sequence sequence) {
  if (!wants(result)) return;
  rely_on(sequence.premise);
  sequence.premise = premise_;
  draft.sequences[node.outputs[result]] = std::move(sequence);
}

ValueId Lowering::finish(size_t result, ValueId value) {
  if (!wants(result)) return value;
  std::vector<Node>& nodes = draft.graph.nodes;
  if (draft.graph.values[value].temporary && !nodes.empty() && nodes.back().outputs[0] == value) {
    nodes.back().outputs[0] = node.outputs[result];
  } else {
    give(result, value);
  }
  return node.outputs[result];
}

ValueId Lowering::provided(ValueId condition, ValueId value, std::string otherwise) {
  return op("If", {condition, value}, {{std::string(kErrorIfFalse), std::move(otherwise)}});
}

ValueId Lowering::unavailable(std::string reason) { return provided(truth(false), kNoValue, std::move(reason)); }

ValueId Lowering::truth(bool value) { return literal(Array::scalar(Format::boolean, value ? 1 : 0).to_tensor()); }

ValueId Lowering::extent(ValueId x, int64_t axis) { return gather(op("Shape", {x}), 0, integer(axis)); }

ValueId Lowering::stack(std::span<const ValueId> parts, int64_t axis) {
  const ValueId axes = node.opset < 13 ? kNoValue : integers({axis});
  const Attributes attributes = node.opset < 13 ? Attributes{{"axes", Integers{axis}}} : Attributes();
  Values slices;
  for (const ValueId part : parts) {
    require(draft.sequence(part) == nullptr, "only tensors can be stacked, and not sequences.");
    slices.push_back(op("Unsqueeze", {part, axes}, attributes));
  }
  return concat(std::move(slices), axis);
}

ValueId Lowering::temporary() { return draft.add_value(fmt::format("{}/{}", node.name, operation_), true); }

ValueId Lowering::add_literal(Tensor values) {
  const ValueId id = temporary();
  draft.graph.values[id].constant = std::move(values);
  return id;
}

NodeBuilder::Values Lowering::add_node(Node step) {
  for (ValueId& id : step.outputs) id = temporary();
  Values results = step.outputs;
  append(std::move(step));
  return results;
}

void Lowering::append(Node step) {
  draft.spend(1);
  step.name = node.name;
  step.opset = node.opset;
  step.guard = node.guard;
  step.origin = node.origin;
  step.origin.operation = operation_;
  draft.graph.nodes.push_back(std::move(step));
}

const LoweredOperator* find_lowered_operator(std::string_view domain, std::string_view name) {
  for (const auto family :
       {block_quantised_operators(), choice_operators(), fused_attention_operators(), fused_operators(),
        loop_operators(), quantised_operators(), random_operators(), sequence_operators()}) {
    for (const LoweredOperator& row : family) {
      if (row.domain == domain && row.signature.name == name) return &row;
    }
  }
  return nullptr;
}

}  // namespace ulpscope::onnx
