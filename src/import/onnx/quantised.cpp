// Operators on quantised codes. Each becomes DequantizeLinear, the operator on real values, and QuantizeLinear, so that
// a check has to understand only those two quantisation operators.

#include "import/onnx/quantised.h"

#include <utility>

#include "base/error.h"

namespace ulpscope::onnx {
namespace {

// Opsets before 13 have no axis, so one is stated only where it may matter.
Attributes axis_for(const Lowering& out, ValueId scale, int64_t axis) {
  const auto& constant = out.draft.graph.values[scale].constant;
  return constant && constant->size() == 1 ? Attributes() : Attributes{{"axis", axis}};
}

// Quantises the node's result with the scale at operand `scale_at` and the zero point after it. Without a zero point,
// the codes have the type of the first operand.
void requantise(Lowering& out, ValueId real, size_t scale_at, int64_t axis = 1) {
  ValueId scale = out.tensor(scale_at);
  const Attributes attributes = axis_for(out, scale, axis);
  // QuantizeLinear divides in the format of its scale, and these kernels in f32.
  const auto& constant = out.draft.graph.values[scale].constant;
  if (!constant || constant->format() != Format::f32) scale = out.cast(scale, Format::f32);
  const ValueId zero_point =
      out.has_input(scale_at + 1) ? out.tensor(scale_at + 1) : out.op("CastLike", {out.integer(0), out.tensor(0)});
  out.finish(0, out.op("QuantizeLinear", {real, scale, zero_point}, attributes));
}

// A bias is counted in units of the accumulator, which is the product of the two factors' scales.
ValueId dequantised_bias(Lowering& out, size_t bias, int64_t axis) {
  if (!out.has_input(bias)) return kNoValue;
  const ValueId unit = out.op("Mul", {out.tensor(1), out.tensor(4)});
  return out.op("DequantizeLinear", {out.tensor(bias), unit}, axis_for(out, out.tensor(4), axis));
}

// Returns the codes, the scale and the zero point. With `are_results`, they also become the results of the node.
NodeBuilder::Values quantised_to_own_range(Lowering& out, ValueId x, bool are_results) {
  const auto named = [&](size_t result, ValueId value) { return are_results ? out.finish(result, value) : value; };
  const ValueId zero = out.number(0);
  const ValueId low = out.op("Min", {out.op("ReduceMin", {x}, "keepdims", 0), zero});
  const ValueId high = out.op("Max", {out.op("ReduceMax", {x}, "keepdims", 0), zero});
  const ValueId range = out.op("Sub", {high, low});
  // The standard divides by zero if all values are zero. onnxruntime takes a scale of 1 then.
  const ValueId span = out.op("Where", {out.op("Equal", {range, zero}), out.number(255), range});
  const ValueId scale = named(1, out.op("Div", {span, out.number(255)}));
  const ValueId zero_point = named(2, out.op("QuantizeLinear", {out.op("Neg", {low}), scale}));
  return {named(0, out.op("QuantizeLinear", {x, scale, zero_point})), scale, zero_point};
}

void lower_dynamic_quantize(Lowering& out) { quantised_to_own_range(out, out.tensor(0), true); }

void lower_as_standard(Lowering& out) {
  out.finish(0, out.op(out.operation(), {out.tensor(0), out.tensor(1), out.optional(2)}, out.node.attributes));
}

void lower_qlinear_matmul(Lowering& out) {
  requantise(out, out.op("MatMul", {dequantised(out, {0}, -2), dequantised(out, {3}, -1)}), 6, -2);
}

void lower_qlinear_conv(Lowering& out) {
  const NodeBuilder::Values operands = {dequantised(out, {0}), dequantised(out, {3}, 0), dequantised_bias(out, 8, 0)};
  requantise(out, out.op("Conv", operands, out.node.attributes), 6);
}

void lower_qgemm(Lowering& out) {
  Attributes attributes = out.node.attributes;
  attributes.set("beta", attributes.number("alpha", 1));
  const int64_t columns = attributes.integer("transB", 0) != 0 ? 0 : 1;
  const ValueId y =
      out.op("Gemm", {dequantised(out, {0}), dequantised(out, {3}, columns), dequantised_bias(out, 6, -1)}, attributes);
  if (out.has_input(7)) return requantise(out, y, 7);
  out.finish(0, y);
}

void lower_dynamic_quantize_matmul(Lowering& out) {
  const ValueId a = out.op("DequantizeLinear", quantised_to_own_range(out, out.tensor(0), false));
  out.finish(0, out.plus(out.op("MatMul", {a, dequantised(out, {1}, -1)}), out.optional(4)));
}

void lower_matmul_integer_to_float(Lowering& out) {
  const ValueId product = out.op("MatMul", {dequantised(out, {0, 2, 4}, -1), dequantised(out, {1, 3, 5}, -1)});
  out.finish(0, out.plus(product, out.optional(6)));
}

// QLinearAdd is Add on real values, and so on.
std::string_view real_operator(const Lowering& out) {
  return out.operation().substr(std::string_view("QLinear").size());
}

void lower_qlinear_unary(Lowering& out) {
  requantise(out, out.op(real_operator(out), {dequantised(out, {0})}, out.node.attributes), 3);
}

void lower_qlinear_binary(Lowering& out) {
  requantise(out, out.op(real_operator(out), {dequantised(out, {0}), dequantised(out, {3})}), 6);
}

// The attribute `opset` says whose Softmax is meant. Before 13, the axes from `axis` on count as one.
void lower_qlinear_softmax(Lowering& out) {
  const ValueId x = dequantised(out, {0});
  const int64_t axis = out.node.attributes.integer("axis", -1);
  if (axis != -1 && out.node.attributes.integer("opset") < 13) {
    const ValueId rows = out.op("Softmax", {out.op("Flatten", {x}, "axis", axis)}, "axis", -1);
    return requantise(out, out.reshape(rows, out.op("Shape", {x})), 3);
  }
  require(axis == -1 || out.node.opset >= 13, "a Softmax of opset 13 is not supported in a model of opset {}.",
          out.node.opset);
  requantise(out, out.op("Softmax", {x}, "axis", axis), 3);
}

void lower_qlinear_pool(Lowering& out) {
  const bool has_channels_last = out.node.attributes.integer("channels_last", 0) != 0;
  const auto reordered = [&](ValueId x, std::string equation) {
    return has_channels_last ? out.op("Einsum", {x}, {{"equation", std::move(equation)}}) : x;
  };
  const ValueId pooled =
      out.op(real_operator(out), {reordered(dequantised(out, {0}), "n...c->nc...")},
             out.attributes_among({"auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides"}));
  requantise(out, reordered(pooled, "nc...->n...c"), 3);
}

void lower_qlinear_concat(Lowering& out) {
  require(out.node.inputs.size() % 3 == 2 && out.has_input(1),
          "the result and each part need a scale and a zero point.");
  NodeBuilder::Values parts;
  for (size_t first = 2; first < out.node.inputs.size(); first += 3) parts.push_back(dequantised(out, {first}));
  requantise(out, out.concat(std::move(parts), out.node.attributes.integer("axis")), 0);
}

void lower_qlinear_where(Lowering& out) {
  requantise(out, out.op("Where", {out.tensor(0), dequantised(out, {1}), dequantised(out, {4})}), 7);
}

constexpr LoweredOperator kQuantisedRows[] = {
    {signature_of("DynamicQuantizeLinear", 1, 1, 3, ""), lower_dynamic_quantize},
    {signature_of("QLinearMatMul", 8, 8, 1, ""), lower_qlinear_matmul},
    {signature_of("QLinearConv", 8, 9, 1, "auto_pad dilations group kernel_shape pads strides"), lower_qlinear_conv},
    microsoft(signature_of("QuantizeLinear", 2, 3, 1, "axis"), lower_as_standard),
    microsoft(signature_of("DequantizeLinear", 2, 3, 1, "axis"), lower_as_standard),
    microsoft(signature_of("QGemm", 5, 9, 1, "alpha transA transB"), lower_qgemm),
    microsoft(signature_of("DynamicQuantizeMatMul", 3, 5, 1, ""), lower_dynamic_quantize_matmul),
    microsoft(signature_of("MatMulIntegerToFloat", 4, 7, 1, ""), lower_matmul_integer_to_float),
    microsoft(signature_of("QLinearAdd", 7, 8, 1, ""), lower_qlinear_binary),
    microsoft(signature_of("QLinearMul", 7, 8, 1, ""), lower_qlinear_binary),
    microsoft(signature_of("QLinearSigmoid", 4, 5, 1, ""), lower_qlinear_unary),
    microsoft(signature_of("QLinearLeakyRelu", 4, 5, 1, "alpha"), lower_qlinear_unary),
    microsoft(signature_of("QLinearSoftmax", 5, 5, 1, "axis opset"), lower_qlinear_softmax),
    microsoft(signature_of("QLinearAveragePool", 4, 5, 1,
                           "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"),
              lower_qlinear_pool),
    microsoft(signature_of("QLinearGlobalAveragePool", 5, 5, 1, "channels_last"), lower_qlinear_pool),
    microsoft(signature_of("QLinearConcat", 5, kAnyCount, 1, "axis"), lower_qlinear_concat),
    microsoft(signature_of("QLinearWhere", 9, 9, 1, ""), lower_qlinear_where),
};

}  // namespace

ValueId dequantised(Lowering& out, CodedOperand operand, int64_t axis) {
  const ValueId scale = out.tensor(operand.scale);
  return out.op("DequantizeLinear", {out.tensor(operand.codes), scale, out.optional(operand.zero_point)},
                axis_for(out, scale, axis));
}

std::span<const LoweredOperator> quantised_operators() { return kQuantisedRows; }

}  // namespace ulpscope::onnx
