// The norms, activations and products that onnxruntime's optimisers fuse, as the standard operators that they replace.

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "import/onnx/quantised.h"

namespace ulpscope::onnx {
namespace {

// onnxruntime's fused norms have BERT's epsilon as their default.
Attributes fused_norm_attributes(const Lowering& out) {
  return {{"epsilon", out.node.attributes.number("epsilon", 1e-12F)}};
}

// Returns the sum that a norm with a skip connection normalises, which is also its fourth result.
ValueId skip_sum(Lowering& out, size_t bias) {
  out.refuse_result(1, "mean");
  out.refuse_result(2, "inv_std_var");
  return out.finish(3, out.op("Add", {out.plus(out.tensor(0), out.optional(bias)), out.tensor(1)}));
}

void lower_skip_layer_norm(Lowering& out) {
  const NodeBuilder::Values operands = {skip_sum(out, 4), out.tensor(2), out.optional(3)};
  out.finish(0, out.op("LayerNormalization", operands, fused_norm_attributes(out)));
}

void lower_skip_rms_norm(Lowering& out) {
  out.finish(0, out.op("RMSNormalization", {skip_sum(out, 3), out.tensor(2)}, fused_norm_attributes(out)));
}

void lower_simplified_layer_norm(Lowering& out) {
  out.refuse_result(1, "inv_std_var");
  out.finish(0, out.op("RMSNormalization", {out.tensor(0), out.tensor(1)}, out.node.attributes));
}

// The quantised form has the same first 8 operands, and then the scales and the zero points of its 5 weights.
void lower_embed_layer_norm(Lowering& out) {
  const bool is_quantised = out.operation().starts_with('Q');
  const auto weight = [&](size_t index) {
    return is_quantised ? dequantised(out, {index, index + 6, index + 11}) : out.tensor(index);
  };
  const ValueId ids = out.tensor(0);
  const ValueId positions = !is_quantised && out.has_input(8) ? out.tensor(8) : out.count_to(out.extent(ids, 1));
  ValueId sum = out.op("Add", {out.gather(weight(2), 0, ids), out.gather(weight(3), 0, positions)});
  if (out.has_input(1)) sum = out.op("Add", {sum, out.gather(weight(4), 0, out.tensor(1))});
  sum = out.finish(2, sum);
  out.finish(0, out.op("LayerNormalization", {sum, weight(5), weight(6)}, fused_norm_attributes(out)));
  // The second result is each sequence's length, and zero without a mask.
  const ValueId mask = out.has_input(7) ? out.tensor(7) : out.op("Sub", {ids, ids});
  out.finish(1, out.op("ReduceSum", {mask}, {{"axes", NodeBuilder::Integers{1}}, {"keepdims", int64_t{0}}}));
}

void lower_erf_gelu(Lowering& out) { out.finish(0, out.op("Gelu", {out.plus(out.tensor(0), out.optional(1))})); }

void lower_tanh_gelu(Lowering& out) {
  out.finish(0, out.op("Gelu", {out.plus(out.tensor(0), out.optional(1))}, {{"approximate", std::string("tanh")}}));
}

void lower_quick_gelu(Lowering& out) {
  out.finish(0, out.op("Swish", {out.tensor(0)}, {{"alpha", out.node.attributes.number("alpha", 1.702F)}}));
}

void lower_fused_matmul(Lowering& out) {
  out.refuse_unless("transBatchA", 0);
  out.refuse_unless("transBatchB", 0);
  const auto factor = [&](size_t index, std::string_view flag) {
    if (out.node.attributes.integer(flag, 0) == 0) return out.tensor(index);
    // Transpose would have to know the rank.
    return out.op("Einsum", {out.tensor(index)}, {{"equation", std::string("...ij->...ji")}});
  };
  const ValueId product = out.op("MatMul", {factor(0, "transA"), factor(1, "transB")});
  const double alpha = out.node.attributes.number("alpha", 1);
  out.finish(0, alpha == 1 ? product : out.op("Mul", {product, out.number(alpha)}));
}

ValueId activated(Lowering& out, ValueId x, const Attributes& parameters) {
  constexpr std::array<std::string_view, 9> kActivations = {"Elu",     "HardSigmoid", "LeakyRelu", "Relu", "Selu",
                                                            "Sigmoid", "Softplus",    "Softsign",  "Tanh"};
  const std::string_view name = out.node.attributes.text("activation", "");
  if (name.empty()) return x;
  require(std::ranges::count(kActivations, name) != 0, "the activation {} is not supported.", quote(name));
  return out.op(name, {x}, parameters);
}

void lower_fused_gemm(Lowering& out) {
  Attributes parameters;
  for (const std::string_view name : {"alpha", "beta", "gamma"}) {
    if (const auto* value = out.node.attributes.find(fmt::format("activation_{}", name))) parameters.set(name, *value);
  }
  const ValueId product = out.op("Gemm", {out.tensor(0), out.tensor(1), out.optional(2)},
                                 out.attributes_among({"alpha", "beta", "transA", "transB"}));
  out.finish(0, activated(out, product, parameters));
}

void lower_fused_conv(Lowering& out) {
  const ValueId product =
      out.op("Conv", {out.tensor(0), out.tensor(1), out.optional(2)},
             out.attributes_among({"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}));
  const ValueId sum = out.plus(product, out.optional(3));
  const std::vector<double> given = out.node.attributes.numbers("activation_params");
  if (out.node.attributes.text("activation", "") == "Clip") {
    require(given.size() == 2, "Clip needs 2 activation_params, but there are {}.", given.size());
    out.finish(0, out.op("Clip", {sum, out.number(given[0]), out.number(given[1])}));
    return;
  }
  Attributes parameters;
  if (!given.empty()) parameters.set("alpha", given[0]);
  if (given.size() > 1) parameters.set("beta", given[1]);
  out.finish(0, activated(out, sum, parameters));
}

constexpr LoweredOperator kFusedRows[] = {
    // onnxruntime writes SimplifiedLayerNormalization in the standard's domain.
    {signature_of("SimplifiedLayerNormalization", 2, 2, 2, "axis epsilon stash_type"), lower_simplified_layer_norm},
    microsoft(signature_of("SkipLayerNormalization", 3, 5, 4, "epsilon"), lower_skip_layer_norm),
    microsoft(signature_of("SkipSimplifiedLayerNormalization", 3, 4, 4, "epsilon"), lower_skip_rms_norm),
    microsoft(signature_of("EmbedLayerNormalization", 7, 9, 3, "epsilon mask_index_type"), lower_embed_layer_norm),
    microsoft(signature_of("QEmbedLayerNormalization", 18, 18, 2, "epsilon mask_index_type"), lower_embed_layer_norm),
    microsoft(signature_of("Gelu", 1, 1, 1, ""), lower_erf_gelu),
    microsoft(signature_of("BiasGelu", 2, 2, 1, ""), lower_erf_gelu),
    microsoft(signature_of("FastGelu", 1, 2, 1, ""), lower_tanh_gelu),
    microsoft(signature_of("QuickGelu", 1, 1, 1, "alpha"), lower_quick_gelu),
    microsoft(signature_of("FusedMatMul", 2, 2, 1, "alpha transA transB transBatchA transBatchB"), lower_fused_matmul),
    microsoft(signature_of("FusedGemm", 2, 3, 1,
                           "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"),
              lower_fused_gemm),
    microsoft(signature_of("FusedConv", 2, 4, 1,
                           "activation activation_params auto_pad dilations group kernel_shape pads strides"),
              lower_fused_conv),
};

}  // namespace

std::span<const LoweredOperator> fused_operators() { return kFusedRows; }

}  // namespace ulpscope::onnx
