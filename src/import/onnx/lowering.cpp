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

int64_t Lowering::decide(ValueId value, std::string_view what) {
  const Array found = draft.probe->value(value);
  require(found && !found.is_float(), "{} must be an integer or a boolean.", what);
  if (found.size() != 1) fail("{} must be one value, but has shape {}.", what, shape_text(found.shape()));
  if (!draft.graph.values[value].constant) rely_on(op("Equal", {value, literal(found.to_tensor())}));
  return found.values<int64_t>()[0];
}

// This is not And, because a later premise may lie in a branch that only the earlier ones lead to.
void Lowering::rely_on(ValueId other) {
  if (other == kNoValue || other == premise_) return;
  premise_ = premise_ == kNoValue ? other : op("If", {premise_, other, truth(false)});
}

void Lowering::give(size_t result, ValueId value) {
  if (const Sequence* elements = draft.sequence(value)) return give(result, *elements);
  if (result >= node.outputs.size() || node.outputs[result] == kNoValue) return;
  if (premise_ == kNoValue)
    return append({.op = find_operator("Identity"), .inputs = {value}, .outputs = {node.outputs[result]}});
  append({.op = find_operator("If"),
          .inputs = {premise_, value},
          .outputs = {node.outputs[result]},
          .attributes = {{std::string(kErrorIfFalse), std::string(kBrokenPremise)}}});
}

void Lowering::give(size_t result, Sequence sequence) {
  if (result >= node.outputs.size() || node.outputs[result] == kNoValue) return;
  rely_on(sequence.premise);
  sequence.premise = premise_;
  draft.sequences[node.outputs[result]] = std::move(sequence);
}

ValueId Lowering::unavailable(std::string reason) {
  return op("If", {truth(false)}, {{std::string(kErrorIfFalse), std::move(reason)}});
}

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

const LoweredOperator* find_lowered_operator(std::string_view name) {
  for (const auto family : {choice_operators(), loop_operators(), random_operators(), sequence_operators()}) {
    for (const LoweredOperator& row : family) {
      if (row.signature.name == name) return &row;
    }
  }
  return nullptr;
}

}  // namespace ulpscope::onnx
