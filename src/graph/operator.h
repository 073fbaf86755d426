#pragma once

#include <cstddef>
#include <cstdint>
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
  // Throws if it was omitted.
  const Array& input(size_t index) const;
  bool wants_output(size_t index) const { return index < node.outputs.size() && node.outputs[index] != kNoValue; }
};

// How an operator relates to rounding, which is all that a Precision or the verdict needs to know of most.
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
  // Several rounded steps, all taken through Context::apply: Attention, LSTM.
  composite,
};

// What an operator's floating-point operands are held in when it is called.
enum class Operands : uint8_t {
  // Always f64. The simplest to write.
  widened,
  // All in Context::working().
  working,
  // f64 or f32, each as it happens to be. For operators that would otherwise convert a large weight.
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
  // port does not round those.
  uint32_t settings = 0;
  // For an operator whose role depends on its attributes, as Resize's does: the row that suits them, or null for this.
  const Operator* (*variant)(const Attributes&) = nullptr;
};

// Every supported operator, sorted by name.
std::span<const Operator* const> all_operators();
// Null if it is not supported.
const Operator* find_operator(std::string_view name);
// The same, but the variant for these attributes where there is one. This is the row that a Node should point to.
const Operator* find_operator(std::string_view name, const Attributes& attributes);

// Runs one node. There is one result for each of its outputs. `inputs` has an empty Array for each omitted operand.
std::vector<Array> evaluate_node(const Node& node, std::span<const Array> inputs, Context& context);

}  // namespace ulpscope
