// Operators that make a choice inside. They are spelled out, so that a check sees the choice and allows for near ties.

#include "import/onnx/lowering.h"

namespace ulpscope::onnx {
namespace {

// Before opset 13, the axes from `axis` on count as one.
void spell_out_hardmax(Lowering& out) {
  const ValueId x = out.tensor(0);
  const bool flattens = out.node.opset < 13;
  const int64_t stated = out.node.attributes.integer("axis", flattens ? 1 : -1);
  const ValueId scores = flattens ? out.op("Flatten", {x}, "axis", stated) : x;
  const int64_t axis = flattens ? 1 : stated;
  const ValueId best = out.op("ArgMax", {scores}, {{"axis", axis}, {"keepdims", int64_t{0}}});
  const ValueId marks = out.op("OneHot", {best, out.extent(scores, axis), out.integers({0, 1})}, "axis", axis);
  out.give(0, out.op("CastLike", {flattens ? out.op("Reshape", {marks, out.op("Shape", {x})}) : marks, x}));
}

void spell_out_thresholded_relu(Lowering& out) {
  const ValueId x = out.tensor(0);
  const auto like_x = [&](double value) { return out.op("CastLike", {out.number(value), x}); };
  out.give(0, out.op("Where", {out.op("Greater", {x, like_x(out.node.attributes.number("alpha", 1))}), x, like_x(0)}));
}

constexpr LoweredOperator kChoiceRows[] = {
    {signature_of("Hardmax", 1, 1, 1, "axis"), spell_out_hardmax, LoweredOperator::Kind::choice},
    {signature_of("ThresholdedRelu", 1, 1, 1, "alpha"), spell_out_thresholded_relu, LoweredOperator::Kind::choice},
};

}  // namespace

std::span<const LoweredOperator> choice_operators() { return kChoiceRows; }

}  // namespace ulpscope::onnx
