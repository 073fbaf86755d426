#pragma once

// Lowering rewrites the ONNX operators that a Graph does not have in terms of those that it does have.

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/builder.h"
#include "graph/operator.h"
#include "import/onnx/draft.h"

namespace ulpscope::onnx {

// The graph inside a Loop, a Scan or a SequenceMap.
struct Body {
  size_t input_count = 0;
  // The types of the results, as far as the file declares them.
  std::vector<InputInfo> outputs;
  // Appends the nodes of one iteration, which reads the given values, and returns the iteration's results.
  std::function<std::vector<ValueId>(std::span<const ValueId>)> import;
};

// Writes the nodes that replace one node of the file. Their results are temporaries. Except for CastLike and the steps
// of fused operators, they use only what the node's opset has, so that other runtimes can load an excerpt of the graph.
class Lowering : public NodeBuilder {
 public:
  Lowering(Draft& owner, Node source, std::string_view operation);

  std::string_view operation() const { return operation_; }
  bool has_input(size_t index) const { return index < node.inputs.size() && node.inputs[index] != kNoValue; }
  // Each throws if the operand is missing, or is a sequence where a tensor is asked for or the reverse.
  ValueId tensor(size_t index) const;
  Sequence sequence(size_t index) const;
  // Returns kNoValue for an operand that is left out.
  ValueId optional(size_t index) const { return has_input(index) ? tensor(index) : kNoValue; }
  bool wants(size_t result) const { return result < node.outputs.size() && node.outputs[result] != kNoValue; }
  // Returns the node's attributes that have one of the given names.
  Attributes attributes_among(std::initializer_list<std::string_view> names) const;

  // Each throws if the node uses an unsupported input or result, or gives the attribute another value than `usual`. The
  // message uses the name from the operator's definition.
  void refuse_input(size_t index, std::string_view name) const;
  void refuse_result(size_t result, std::string_view name) const;
  void refuse_unless(std::string_view attribute, int64_t usual) const;

  // Evaluates one integer or boolean on the inputs of the run. Nodes that are built on the answer are valid only while
  // the value comes out the same, and other rounding or a port's own values may change it. So that condition is added
  // to the node's premise, which give() checks at run time.
  int64_t decide(ValueId value, std::string_view what);
  // Adds a condition to this node's premise. kNoValue adds nothing.
  void rely_on(ValueId other);
  // Defines a result of the node as a tensor or a sequence. Reading it is an error wherever the premise fails.
  void give(size_t result, ValueId value);
  void give(size_t result, Sequence sequence);
  // Defines a result as the value of the last step, so that this step is rounded as a node of the file would be. Later
  // steps must read the value that is returned.
  ValueId finish(size_t result, ValueId value);
  // Passes a value on. In a run where the condition is false, reading the value is an error with the text `otherwise`.
  ValueId provided(ValueId condition, ValueId value, std::string otherwise);
  // Returns a value whose evaluation fails with `reason`. It stands for a result that the run does not reach.
  ValueId unavailable(std::string reason);

  ValueId truth(bool value);
  ValueId extent(ValueId x, int64_t axis);
  ValueId rank(ValueId x) { return op("Size", {op("Shape", {x})}); }
  ValueId cast(ValueId x, Format format) { return op("Cast", {x}, {{"to", format}}); }
  // Returns x itself if the addend is kNoValue.
  ValueId plus(ValueId x, ValueId addend) { return addend == kNoValue ? x : op("Add", {x, addend}); }
  // Joins integer scalars into a list, such as a shape.
  ValueId list(std::initializer_list<ValueId> scalars) { return stack(scalars, 0); }
  // Joins tensors along a new axis.
  ValueId stack(std::span<const ValueId> parts, int64_t axis);

  Draft& draft;
  const Node node;
  const Body* body = nullptr;

 protected:
  ValueId add_literal(Tensor values) override;
  Values add_node(Node step) override;

 private:
  void append(Node step);
  ValueId temporary();

  std::string operation_;
  // The boolean condition under which the lowered nodes are valid, or kNoValue while nothing has been assumed.
  ValueId premise_ = kNoValue;
};

struct LoweredOperator {
  // Only the operator's name, its counts of operands and results, and its attributes are set.
  Operator signature;
  void (*lower)(Lowering&) = nullptr;
  enum class Kind : uint8_t { fused, choice, sequence, loop, random } kind = Kind::fused;
  // The domain is empty for a standard ONNX operator.
  std::string_view domain;

  bool needs_run() const { return kind != Kind::fused && kind != Kind::choice; }
};

constexpr Operator signature_of(std::string_view name, int min_inputs, int max_inputs, int max_outputs,
                                std::string_view attributes) {
  return {.name = name,
          .min_inputs = min_inputs,
          .max_inputs = max_inputs,
          .max_outputs = max_outputs,
          .attributes = attributes};
}

// Makes the row of an operator that onnxruntime defines.
constexpr LoweredOperator microsoft(const Operator& signature, void (*lower)(Lowering&)) {
  return {.signature = signature, .lower = lower, .domain = "com.microsoft"};
}

// Each file of lowerings ends with its rows.
std::span<const LoweredOperator> block_quantised_operators();
std::span<const LoweredOperator> choice_operators();
std::span<const LoweredOperator> fused_attention_operators();
std::span<const LoweredOperator> fused_operators();
std::span<const LoweredOperator> loop_operators();
std::span<const LoweredOperator> quantised_operators();
std::span<const LoweredOperator> random_operators();
std::span<const LoweredOperator> sequence_operators();

// Returns null if the operator has no lowering.
const LoweredOperator* find_lowered_operator(std::string_view domain, std::string_view name);

// Says how to supply the results of random operators that have these names.
std::string advice_on_random_results(std::span<const std::string> names);

}  // namespace ulpscope::onnx
