// Elementwise operators of one operand.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/ops/families.h"
#include "graph/ops/loops.h"

namespace ulpscope::ops {
namespace {

// Integers go through f64, and are truncated.
Results map_each(const Call& call, FunctionRef<double(double)> function) {
  return only(map_values(call.input(0), [&](Values x, std::span<double> y) {
    for (size_t i = 0; i < x.size(); ++i) y[i] = function(x[i]);
  }));
}

Results map_each_integer(const Array& x, int64_t (*function)(int64_t)) {
  Array result(Element::i64, x.declared(), x.shape());
  std::ranges::transform(x.values<int64_t>(), result.writable<int64_t>().begin(), function);
  return only(result);
}

Results test_each(const Call& call, FunctionRef<double(double)> predicate) {
  return only(map_each(call, predicate)[0].as(Element::i64).redeclared(Format::boolean));
}

template <double (*kFunction)(double)>
Results eval_plain(const Call& call) {
  return map_each(call, kFunction);
}

template <Unary kFunction>
Results eval_vector(const Call& call) {
  return only(map_values(call.input(0), [](Values x, std::span<double> y) { map_function(kFunction, x, y.data()); }));
}

int64_t negated(int64_t x) { return static_cast<int64_t>(0 - static_cast<uint64_t>(x)); }

Results eval_neg(const Call& call) {
  const Array& x = call.input(0);
  if (!x.is_float()) return map_each_integer(x, negated);
  return only(combined(Binary::multiply, x, Array::scalar(x.declared(), -1)));
}

Results eval_abs(const Call& call) {
  if (!call.input(0).is_float())
    return map_each_integer(call.input(0), [](int64_t x) { return x < 0 ? negated(x) : x; });
  return map_each(call, [](double x) { return std::abs(x); });
}

Results eval_relu(const Call& call) {
  const Array& x = call.input(0);
  if (!x.is_float()) return map_each_integer(x, [](int64_t value) { return std::max<int64_t>(value, 0); });
  return only(combined(Binary::maximum, x, Array::scalar(x.declared(), 0)));
}

Results eval_not(const Call& call) {
  return map_each_integer(call.input(0), [](int64_t x) -> int64_t { return x == 0 ? 1 : 0; });
}

Results eval_bitwise_not(const Call& call) {
  return map_each_integer(call.input(0), [](int64_t x) { return ~x; });
}

Results eval_is_nan(const Call& call) {
  return test_each(call, [](double x) { return std::isnan(x); });
}

Results eval_is_inf(const Call& call) {
  const bool negative = flag_of(call, "detect_negative", true);
  const bool positive = flag_of(call, "detect_positive", true);
  return test_each(call, [&](double x) { return std::isinf(x) && (x < 0 ? negative : positive); });
}

// Returns x sigmoid(x (linear + cubic x^2)).
Results gated(const Call& call, double linear, double cubic) {
  return only(map_values(call.input(0), [&](Values x, std::span<double> y) {
    for (size_t i = 0; i < x.size(); ++i) y[i] = x[i] * (cubic == 0 ? linear : linear + cubic * x[i] * x[i]);
    map_function(Unary::sigmoid, y, y.data());
    combine(Binary::multiply, {x.data()}, {y.data()}, y);
  }));
}

Results eval_gelu(const Call& call) {
  if (choice_of(call, "approximate", {"none", "tanh"}) == 0) return eval_vector<Unary::gelu>(call);
  // (1 + tanh u) / 2 is sigmoid(2u), which does not cancel in the tail.
  const double slope = 2 * std::sqrt(2 / std::numbers::pi);
  return gated(call, slope, slope * 0.044715);
}

Results eval_swish(const Call& call) { return gated(call, call.attributes().number("alpha", 1), 0); }

Results gated_unit(const Call& call, std::string_view activation, Attributes attributes) {
  require_shape(float_input(call, 1), "operand 1", float_input(call, 0).shape());
  const Array gate = call.context.apply(activation, {call.input(0)}, std::move(attributes));
  return only(call.context.apply("Mul", {gate, call.input(1)}));
}

Results eval_swiglu(const Call& call) {
  return gated_unit(call, "Swish", {{"alpha", call.attributes().number("alpha", 1)}});
}

Results eval_geglu(const Call& call) {
  return gated_unit(call, "Gelu", {{"approximate", std::string(call.attributes().text("approximate", "none"))}});
}

// Defaults are f32, as they are in ONNX's schemas: a model means the same whether or not it spells them out.

Results eval_leaky_relu(const Call& call) {
  const double alpha = call.attributes().number("alpha", 0.01F);
  return map_each(call, [&](double x) { return x < 0 ? alpha * x : x; });
}

Results eval_elu(const Call& call) {
  const double alpha = call.attributes().number("alpha", 1);
  return map_each(call, [&](double x) { return x < 0 ? alpha * std::expm1(x) : x; });
}

Results eval_celu(const Call& call) {
  const double alpha = call.attributes().number("alpha", 1);
  return map_each(call, [&](double x) { return x < 0 ? alpha * std::expm1(x / alpha) : x; });
}

Results eval_selu(const Call& call) {
  const double alpha = call.attributes().number("alpha", 1.67326324F);
  const double gamma = call.attributes().number("gamma", 1.05070099F);
  return map_each(call, [&](double x) { return gamma * (x < 0 ? alpha * std::expm1(x) : x); });
}

Results eval_hard_sigmoid(const Call& call) {
  const double alpha = call.attributes().number("alpha", 0.2F);
  const double beta = call.attributes().number("beta", 0.5);
  return map_each(call, [&](double x) { return std::clamp(alpha * x + beta, 0.0, 1.0); });
}

double hard_swish(double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }
double softsign(double x) { return x / (1 + std::abs(x)); }
double mish(double x) { return x * std::tanh(softplus(x)); }
double reciprocal(double x) { return 1 / x; }
double sign(double x) { return x > 0 ? 1 : x < 0 ? -1 : x + 0.0; }

using enum Role;
using enum Operands;

constexpr Operator activation(std::string_view name, Results (*eval)(const Call&), std::string_view attributes) {
  return {.name = name, .eval = eval, .role = arithmetic, .operands = working, .attributes = attributes};
}

constexpr auto kUnaryRows = all_elementwise({
    {"Abs", eval_abs, selection, working},
    {"Neg", eval_neg, selection, working},
    Operator{"Relu", eval_relu, selection, working}.in(Family::clamp),
    {"Not", eval_not, selection, stored},
    {"BitwiseNot", eval_bitwise_not, selection, stored},
    Operator{"Sign", eval_plain<sign>, decision, working}.in(Family::step),
    Operator{"Floor", eval_plain<::floor>, decision, working}.in(Family::step),
    Operator{"Ceil", eval_plain<::ceil>, decision, working}.in(Family::step),
    Operator{"Round", eval_plain<::nearbyint>, decision, working}.in(Family::step),
    {"IsNaN", eval_is_nan, decision, working},
    {.name = "IsInf", .eval = eval_is_inf, .role = decision, .attributes = "detect_negative detect_positive"},
    {"Sqrt", eval_vector<Unary::sqrt>, arithmetic, working},
    Operator{"Exp", eval_vector<Unary::exp>, arithmetic, working}.with(NoiseRule::exponential),
    Operator{"Expm1", eval_plain<::expm1>, arithmetic, working}.with(NoiseRule::exponential),
    {"Log1p", eval_plain<::log1p>, arithmetic, working},
    Operator{"Erf", eval_vector<Unary::erf>, arithmetic, working}.with(NoiseRule::approximation),
    Operator{"Tanh", eval_vector<Unary::tanh>, arithmetic, working}.with(NoiseRule::approximation),
    Operator{"Sigmoid", eval_vector<Unary::sigmoid>, arithmetic, working}.with(NoiseRule::positive_approximation),
    {"Reciprocal", eval_plain<reciprocal>, arithmetic, working},
    Operator{"Log", eval_plain<::log>, arithmetic, working}.with(NoiseRule::approximation),
    Operator{"Sin", eval_plain<::sin>, arithmetic, working}.in(Family::periodic).with(NoiseRule::approximation),
    Operator{"Cos", eval_plain<::cos>, arithmetic, working}.in(Family::periodic).with(NoiseRule::approximation),
    {"Tan", eval_plain<::tan>, arithmetic, working},
    {"Asin", eval_plain<::asin>, arithmetic, working},
    {"Acos", eval_plain<::acos>, arithmetic, working},
    {"Atan", eval_plain<::atan>, arithmetic, working},
    {"Sinh", eval_plain<::sinh>, arithmetic, working},
    {"Cosh", eval_plain<::cosh>, arithmetic, working},
    {"Asinh", eval_plain<::asinh>, arithmetic, working},
    {"Acosh", eval_plain<::acosh>, arithmetic, working},
    {"Atanh", eval_plain<::atanh>, arithmetic, working},
    Operator{"HardSwish", eval_plain<hard_swish>, arithmetic, working}.with(NoiseRule::gate),
    Operator{"Mish", eval_plain<mish>, arithmetic, working}.with(NoiseRule::gate),
    Operator{"Softplus", eval_plain<softplus>, arithmetic, working}.with(NoiseRule::positive_near_one),
    {"Softsign", eval_plain<softsign>, arithmetic, working},
    activation("Gelu", eval_gelu, "approximate").with(NoiseRule::gate),
    activation("Swish", eval_swish, "alpha"),
    {"SwiGLU", eval_swiglu, composite, working, 2, 2, 1, "alpha"},
    {"GeGLU", eval_geglu, composite, working, 2, 2, 1, "approximate"},
    activation("LeakyRelu", eval_leaky_relu, "alpha"),
    activation("Elu", eval_elu, "alpha").with(NoiseRule::near_one),
    activation("Celu", eval_celu, "alpha").with(NoiseRule::near_one),
    activation("Selu", eval_selu, "alpha gamma").with(NoiseRule::near_one),
    activation("HardSigmoid", eval_hard_sigmoid, "alpha beta").with(NoiseRule::positive_near_one),
});

}  // namespace

std::span<const Operator> unary_operators() { return kUnaryRows; }

}  // namespace ulpscope::ops
