// Matrix products and attention.

#include <cmath>
#include <utility>

#include "graph/own_attributes.h"
#include "import/coreml/ops/families.h"
#include "numeric/special_values.h"

namespace ulpscope::coreml {
namespace {

ValueId with_last_axes_swapped(const Parameters& in, Emitter& out, std::string_view name) {
  Integers order = axes_from(0, in.rank(name));
  if (order.size() >= 2) std::swap(order.back(), order[order.size() - 2]);
  return out.transpose(in.value(name), order);
}

// A linear layer becomes a Gemm on rows, which reads the weight as it is stored.
Values linear(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const ValueId x = in.value("x");
  const ValueId bias = in.value_or_none("bias");
  if (!is_float(out.format(x))) {
    const ValueId product = out.op("MatMul", {x, with_last_axes_swapped(in, out, "weight")});
    return {bias == kNoValue ? product : out.op("Add", {product, bias})};
  }
  const bool is_matrix = in.rank("x") == 2;
  const ValueId rows = is_matrix ? x : out.op("Flatten", {x}, "axis", in.rank("x") - 1);
  const ValueId product = out.op("Gemm", {rows, in.value("weight"), bias},
                                 {{"transB", int64_t{1}}, {std::string(kSumsFromBias), int64_t{1}}});
  if (is_matrix) return {product};
  return {
      out.reshape(product, out.concat({out.slice(out.shape(x), 0, 0, -1), out.integers({in.extent("weight", 0)})}))};
}

Values matmul(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  // From CoreML7 a constant may be of another type, and the result has that of the other operand.
  const Format declared = in.results[0].format;
  const bool has_float = is_float(out.format(in.value("x"))) || is_float(out.format(in.value("y")));
  const Format for_integers = has_float && !is_float(declared) ? Format::f64 : declared;
  const auto factor = [&](std::string_view name, std::string_view transposition) {
    const ValueId value = in.flag(transposition) ? with_last_axes_swapped(in, out, name) : in.value(name);
    return is_float(out.format(value)) ? value : out.cast(value, for_integers);
  };
  return {out.op("MatMul", {factor("x", "transpose_x"), factor("y", "transpose_y")})};
}

Values einsum(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Einsum", in.values("values"), {{"equation", std::string(in.text("equation"))}})};
}

Values attention(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const ValueId product = out.op("MatMul", {in.value("query"), with_last_axes_swapped(in, out, "key")});
  const int64_t width = in.shape("query")[axis_within(-1, in.rank("query"))];
  const ValueId root = width == kFree ? out.op("Sqrt", {out.cast(out.extent(in.value("query"), -1), Format::f64)})
                                      : out.number(std::sqrt(static_cast<double>(width)), product);
  ValueId scores = out.op("Div", {product, root});
  if (in.has("attn_mask")) {
    const ValueId mask = in.value("attn_mask");
    scores = is_float(out.format(mask)) ? out.op("Add", {scores, mask})
                                        : out.op("Where", {mask, scores, out.number(-kInfinity, scores)});
  }
  return {out.op("MatMul", {out.op("Softmax", {scores}), in.value("value")})};
}

constexpr Operation kProductRows[] = {
    {"einsum", einsum},
    {"linear", linear},
    {"matmul", matmul},
    {"scaled_dot_product_attention", attention},
};

}  // namespace

std::span<const Operation> product_operations() { return kProductRows; }

}  // namespace ulpscope::coreml
