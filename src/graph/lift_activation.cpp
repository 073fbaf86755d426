#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "graph/context.h"
#include "graph/lift.h"
#include "graph/operator.h"

namespace ulpscope {
namespace {

constexpr int kGridPoints = 49;
constexpr int kDeepest = 10;
// The tolerance is under half of the 4.7e-4 between GELU's two closest forms, and above what constants in f16 change.
constexpr double kTolerance = 2e-4;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double apply(Activation function, double x) {
  switch (function) {
    case Activation::gelu_erf: return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    case Activation::gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Activation::gelu_sigmoid: return x * sigmoid(1.702 * x);
    case Activation::silu: return x * sigmoid(x);
    case Activation::relu: return std::max(x, 0.0);
    case Activation::tanh: return std::tanh(x);
    case Activation::sigmoid: return sigmoid(x);
    case Activation::hard_swish: return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case Activation::mish: return x * std::tanh(std::log1p(std::exp(x)));
  }
  return x;
}

double grid_point(int index) { return (index - (kGridPoints - 1) / 2.0) / 4; }

bool is_pointwise(const Node& node) {
  return node.is(Family::addition) || node.is(Family::scaling) ||
         node.is_any_of({"Pow", "Neg", "Exp", "Log", "Erf", "Tanh", "Sigmoid", "Gelu", "Relu", "Max", "Clip",
                         "HardSigmoid", "HardSwish", "Softplus", "Mish", "Reciprocal", "Cast", "Identity"});
}

// Evaluates values of the graph as functions of one input, on a grid of points.
class GridEvaluator {
 public:
  GridEvaluator(GraphFacts& facts, ValueId input) : facts_(facts) {
    Array grid(Element::f64, Format::f32, {kGridPoints});
    for (int i = 0; i < kGridPoints; ++i) grid.set(i, grid_point(i));
    values_[input] = grid;
  }

  // Returns an empty Array if the value depends on other data as well.
  Array value(ValueId id, int depth) {
    if (const auto found = values_.find(id); found != values_.end()) return found->second;
    if (const auto number = facts_.scalar(id)) return Array::scalar(Format::f32, *number);
    const Node* node = facts_.writer(id);
    if (node == nullptr || depth == 0 || !is_pointwise(*node)) return {};
    std::vector<Array> operands;
    for (const ValueId operand : node->inputs) {
      operands.push_back(operand == kNoValue ? Array() : value(operand, depth - 1));
      if (operand != kNoValue && !(operands.back() && operands.back().is_float())) return values_[id] = {};
    }
    return values_[id] = Context().evaluate(*node, operands).front();
  }

 private:
  GraphFacts& facts_;
  std::map<ValueId, Array> values_;
};

std::optional<Activation> recognise(const Array& values) {
  for (int code = 0; values.size() == kGridPoints && code <= static_cast<int>(Activation::mish); ++code) {
    const auto function = static_cast<Activation>(code);
    bool matches = true;
    for (int i = 0; matches && i < kGridPoints; ++i)
      matches = std::abs(values.at(i) - apply(function, grid_point(i))) <= kTolerance;
    if (matches) return function;
  }
  return std::nullopt;
}

}  // namespace

std::optional<LiftedActivation> lift_activation(GraphFacts& facts, const Node& node) {
  if (is_transparent(node)) return std::nullopt;
  // Every path back from the result passes through the input, so it is enough to try the values along one path.
  const Node* step = &node;
  for (int depth = 0; depth < kDeepest && step != nullptr && is_pointwise(*step); ++depth) {
    const auto input =
        std::ranges::find_if(step->inputs, [&](ValueId id) { return id != kNoValue && facts.is_data(id); });
    if (input == step->inputs.end()) break;
    if (const auto function = recognise(GridEvaluator(facts, *input).value(node.outputs[0], kDeepest))) {
      return LiftedActivation{*function, *input};
    }
    step = facts.writer(*input);
  }
  return std::nullopt;
}

}  // namespace ulpscope
