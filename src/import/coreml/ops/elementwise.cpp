// Arithmetic, logic, activations and changes of format.

#include "base/error.h"
#include "import/coreml/ops/families.h"

namespace ulpscope::coreml {
namespace {

Values unary(const Parameters& in, Emitter& out, std::string_view op) { return {out.op(op, {in.value("x")})}; }

Values binary(const Parameters& in, Emitter& out, std::string_view op) {
  return {out.op(op, {in.value("x"), in.value("y")})};
}

Values not_equal(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Not", {binary(in, out, "Equal").front()})};
}

Values real_div(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const Format format = in.results[0].format;
  return {out.op("Div", {out.cast(in.value("x"), format), out.cast(in.value("y"), format)})};
}

Values floor_div(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const ValueId x = in.value("x");
  const ValueId y = in.value("y");
  if (is_float(out.format(x))) return {out.op("Floor", {out.op("Div", {x, y})})};
  return {out.op("Div", {out.op("Sub", {x, out.op("Mod", {x, y})}), y})};
}

Values square(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Mul", {in.value("x"), in.value("x")})};
}

Values power_of_two(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Pow", {out.number(2, in.value("x")), in.value("x")})};
}

// A parameter that is left out has its default in the format of x.
ValueId parameter_or(const Parameters& in, Emitter& out, std::string_view name, double fallback) {
  if (in.has(name)) return in.value(name);
  return out.literal(Tensor::from_values(out.format(in.value("x")), {}, {&fallback, 1}));
}

ValueId with_epsilon(const Parameters& in, Emitter& out, double fallback) {
  return out.op("Add", {in.value("x"), parameter_or(in, out, "epsilon", fallback)});
}

Values inverse(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Reciprocal", {with_epsilon(in, out, 1e-4)})};
}

Values logarithm(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Log", {with_epsilon(in, out, 1e-45)})};
}

Values rsqrt(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Reciprocal", {out.op("Sqrt", {with_epsilon(in, out, 1e-12)})})};
}

Values clip(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Clip", {in.value("x"), in.value("alpha"), in.value("beta")})};
}

Values threshold(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Max", {in.value("x"), in.value("alpha")})};
}

Values choose(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Where", {in.value("cond"), in.value("a"), in.value("b")})};
}

Values cast(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const Format format = parse_format(in.text("dtype"));
  require(format == in.results[0].format, "it casts to {}, but declares {}.", name_of(format), in.results[0].text());
  return {out.cast(in.value("x"), format)};
}

Values relu6(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const ValueId x = in.value("x");
  return {out.op("Clip", {x, out.number(0, x), out.number(6, x)})};
}

Values silu(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Mul", {in.value("x"), out.op("Sigmoid", {in.value("x")})})};
}

Values gelu(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const ValueId x = in.value("x");
  const std::string_view mode = in.choice("mode", {"EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION"});
  if (mode == "EXACT") return {out.op("Gelu", {x})};
  if (mode == "TANH_APPROXIMATION") return {out.op("Gelu", {x}, {{"approximate", "tanh"}})};
  return {out.op("Mul", {x, out.op("Sigmoid", {out.op("Mul", {x, out.number(1.702, x)})})})};
}

Values with_alpha(const Parameters& in, Emitter& out, std::string_view op) {
  return {out.op(op, {in.value("x")}, {{"alpha", in.number("alpha")}})};
}

Values sigmoid_hard(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("HardSigmoid", {in.value("x")}, {{"alpha", in.number("alpha")}, {"beta", in.number("beta")}})};
}

Values clamped_relu(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Min", {with_alpha(in, out, "LeakyRelu").front(), in.value("beta")})};
}

Values thresholded_relu(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const ValueId x = in.value("x");
  return {out.op("Where", {out.op("Less", {x, in.value("alpha")}), out.number(0, x), x})};
}

Values linear_activation(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Add", {out.op("Mul", {in.value("x"), in.value("alpha")}), in.value("beta")})};
}

Values scaled_tanh(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("Mul", {out.op("Tanh", {out.op("Mul", {in.value("x"), in.value("beta")})}), in.value("alpha")})};
}

// Returns a vector with a value for each index of axis 1, shaped to broadcast against x.
ValueId along_channels(const Parameters& in, Emitter& out, std::string_view name) {
  const Integers spatial = axes_from(1, in.rank("x") - 1);
  return spatial.empty() ? in.value(name) : out.unsqueeze(in.value(name), spatial);
}

Values prelu(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("PRelu", {in.value("x"), along_channels(in, out, "alpha")})};
}

Values softplus_parametric(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  const ValueId curve = out.op("Softplus", {out.op("Mul", {in.value("x"), along_channels(in, out, "beta")})});
  return {out.op("Mul", {curve, along_channels(in, out, "alpha")})};
}

Values change_scale(const Parameters& in, Emitter& out, std::string_view op) {
  Attributes attributes;
  attributes.set("axis", in.integer("axis", 0));
  if (op == "QuantizeLinear") attributes.set("output_dtype", parse_format(in.text("output_dtype")));
  return {out.op(op, {in.value("input"), in.value("scale"), in.value_or_none("zero_point")}, attributes)};
}

constexpr Operation kElementwiseRows[] = {
    {"abs", unary, "Abs"},
    {"acos", unary, "Acos"},
    {"add", binary, "Add"},
    {"asin", unary, "Asin"},
    {"atan", unary, "Atan"},
    {"atanh", unary, "Atanh"},
    {"cast", cast},
    {"ceil", unary, "Ceil"},
    {"clamped_relu", clamped_relu},
    {"clip", clip},
    {"cos", unary, "Cos"},
    {"cosh", unary, "Cosh"},
    {"dequantize", change_scale, "DequantizeLinear"},
    {"elu", with_alpha, "Elu"},
    {"equal", binary, "Equal"},
    {"erf", unary, "Erf"},
    {"exp", unary, "Exp"},
    {"exp2", power_of_two},
    {"floor", unary, "Floor"},
    {"floor_div", floor_div},
    {"gelu", gelu},
    {"greater", binary, "Greater"},
    {"greater_equal", binary, "GreaterOrEqual"},
    {"identity", unary, "Identity"},
    {"inverse", inverse},
    {"leaky_relu", with_alpha, "LeakyRelu"},
    {"less", binary, "Less"},
    {"less_equal", binary, "LessOrEqual"},
    {"linear_activation", linear_activation},
    {"log", logarithm},
    {"logical_and", binary, "And"},
    {"logical_not", unary, "Not"},
    {"logical_or", binary, "Or"},
    {"logical_xor", binary, "Xor"},
    {"maximum", binary, "Max"},
    {"minimum", binary, "Min"},
    {"mod", binary, "Mod"},
    {"mul", binary, "Mul"},
    {"not_equal", not_equal},
    {"pow", binary, "Pow"},
    {"prelu", prelu},
    {"quantize", change_scale, "QuantizeLinear"},
    {"real_div", real_div},
    {"relu", unary, "Relu"},
    {"relu6", relu6},
    {"round", unary, "Round"},
    {"rsqrt", rsqrt},
    {"scaled_tanh", scaled_tanh},
    {"select", choose},
    {"sigmoid", unary, "Sigmoid"},
    {"sigmoid_hard", sigmoid_hard},
    {"sign", unary, "Sign"},
    {"silu", silu},
    {"sin", unary, "Sin"},
    {"sinh", unary, "Sinh"},
    {"softplus", unary, "Softplus"},
    {"softplus_parametric", softplus_parametric},
    {"softsign", unary, "Softsign"},
    {"sqrt", unary, "Sqrt"},
    {"square", square},
    {"sub", binary, "Sub"},
    {"tan", unary, "Tan"},
    {"tanh", unary, "Tanh"},
    {"threshold", threshold},
    {"thresholded_relu", thresholded_relu},
};

}  // namespace

std::span<const Operation> elementwise_operations() { return kElementwiseRows; }

}  // namespace ulpscope::coreml
