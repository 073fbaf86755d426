#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/array.h"
#include "graph/context.h"
#include "graph/graph.h"

namespace ulpscope {

// What an operator is given. Floating-point operands are held as its row in the table asks.
struct Call {
  const Node& node;
  std::span<const Array> inputs;
  Context& context;

  const Attributes& attributes() const { return node.attributes; }
  bool has_input(size_t index) const { return index < inputs.size() && inputs[index]; }
  // Throws if the operand was omitted.
  const Array& input(size_t index) const;
  bool wants_output(size_t index) const { return index < node.outputs.size() && node.outputs[index] != kNoValue; }
};

// How an operator relates to rounding. For most operators, this is all that a Precision or the verdict needs to know.
enum class Role : uint8_t {
  // Each result is a copy of an element of a data operand, a zero, or does not depend on the data: Reshape, Where,
  // Shape.
  movement,
  // Each result is exact, but depends on the values: Abs, Neg, Relu, Max, MaxPool.
  selection,
  // Each result jumps at some threshold: ArgMax, TopK, Less, Floor, QuantizeLinear.
  decision,
  // Each result is rounded.
  arithmetic,
  // The operator has several rounded steps, all taken through Context::apply: Attention, LSTM.
  composite,
};

// A group of operators that the verdict treats alike. The verdict asks for a family, and never for a list of names.
enum class Family : uint8_t {
  other,
  // Reads the shape of its operand, and none of its values.
  extent,
  // Each result is an element of the first operand, and the other operands only say which.
  rearrangement,
  cast,
  // Add and Sub.
  addition,
  // Mul and Div.
  scaling,
  // Holds its first operand within bounds, so it has a kink at each.
  clamp,
  comparison,
  // A step function of each element: Floor, Round, Sign, QuantizeLinear.
  step,
  // Picks the indices of the largest or smallest scores along an axis.
  ranking,
  // Sums products of its first two operands, as a matrix unit would.
  product,
  // Softmax and LogSoftmax, to which all very negative scores are equal.
  softmax,
  // Takes the mean and the variance of its own input.
  norm,
  // Takes an angle.
  periodic,
};

// The error that correct kernels make inside an operator, before its result is rounded. docs/verdict.md has the terms.
enum class NoiseRule : uint8_t {
  none,
  // IEEE 754 rounds the exact result once, so a result that the format holds has no error at all.
  correctly_rounded,
  sum,
  mean,
  running_sum,
  // Whole operands are added one by one, and each partial sum may be stored.
  operand_sum,
  // A sum of terms of one sign, or a product of many factors.
  relative_sum,
  running_product,
  running_log_sum,
  fourier,
  // Updates join their target in any order.
  scatter_sum,
  approximation,
  positive_approximation,
  exponential,
  gate,
  near_one,
  positive_near_one,
  softmax,
  log_softmax,
  pool,
  resampling,
  norm,
  batch_norm,
};

// What an operator's floating-point operands are held in when it is called.
enum class Operands : uint8_t {
  // The operands are always f64, which makes the operator the simplest to write.
  widened,
  // The operands are all held in Context::working().
  working,
  // Each operand stays in f64 or f32, as it arrives. This suits operators that would otherwise convert a large weight.
  stored,
};

inline constexpr int kAnyCount = 1 << 20;

struct Operator {
  std::string_view name;
  // Returns the results in order. It may leave out trailing ones that the node does not ask for. Each carries the
  // format that ONNX declares for it, and is not rounded to it. Integer results wrap around afterwards.
  std::vector<Array> (*eval)(const Call&) = nullptr;
  Role role = Role::arithmetic;
  Operands operands = Operands::widened;
  int min_inputs = 1;
  int max_inputs = min_inputs;
  int max_outputs = 1;
  // The attributes that `eval` understands, separated by spaces. Any other is refused.
  std::string_view attributes;
  // Bit i is set if floating-point operand i is a setting and not data, as Resize's scales or Pow's exponent are. A
  // port does not round settings.
  uint32_t settings = 0;
  // If the operator's role depends on its attributes, as Resize's does, this returns the row that suits them. A result
  // of null keeps the present row.
  const Operator* (*variant)(const Attributes&) = nullptr;
  Family family = Family::other;
  NoiseRule noise = NoiseRule::none;
  // The defaults of the attribute `axis`. Opset 13 changed some.
  int axis = 0;
  int axis_before_opset_13 = 0;
  // Whether each element of its result depends only on those in the same place of its operands, once broadcast.
  bool is_elementwise = false;

  bool is_setting(size_t operand) const { return operand < 32 && (settings >> operand & 1) != 0; }

  // Each returns a copy of the row with its family, its noise rule or its default axis set.
  constexpr Operator in(Family own) const {
    Operator row = *this;
    row.family = own;
    return row;
  }
  constexpr Operator with(NoiseRule rule) const {
    Operator row = *this;
    row.noise = rule;
    return row;
  }
  constexpr Operator along(int default_axis, std::optional<int> before_opset_13 = {}) const {
    Operator row = *this;
    row.axis = default_axis;
    row.axis_before_opset_13 = before_opset_13.value_or(default_axis);
    return row;
  }
};

// Marks every row of a table as elementwise.
template <size_t kCount>
constexpr std::array<Operator, kCount> all_elementwise(const Operator (&rows)[kCount]) {
  std::array<Operator, kCount> marked = std::to_array(rows);
  for (Operator& row : marked) row.is_elementwise = true;
  return marked;
}

// Returns every supported operator, sorted by name.
std::span<const Operator* const> all_operators();
// Returns null if the operator is not supported.
const Operator* find_operator(std::string_view name);
// Returns the operator's variant for these attributes, or else its plain row. This is the row that a Node should point
// to.
const Operator* find_operator(std::string_view name, const Attributes& attributes);

// Runs one node. There is one result for each of its outputs. `inputs` has an empty Array for each omitted operand.
std::vector<Array> evaluate_node(const Node& node, std::span<const Array> inputs, Context& context);

}  // namespace ulpscope
