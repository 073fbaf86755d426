#pragma once

// The operators that are no nodes of a Graph. They are written out as nodes that are.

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
  // As far as the file declares them.
  std::vector<InputInfo> outputs;
  // Appends the nodes of one turn, which reads these values, and returns its results.
  std::function<std::vector<ValueId>(std::span<const ValueId>)> import;
};

// Writes the nodes that stand for one of the file's. Their results are temporaries. But for CastLike, they keep to what
// the node's opset has, so that other runtimes can load what is cut from the graph.
class Lowering : public NodeBuilder {
 public:
  Lowering(Draft& owner, Node source, std::string_view operation);

  bool has_input(size_t index) const { return index < node.inputs.size() && node.inputs[index] != kNoValue; }
  // Each throws if the operand is missing or of the other kind.
  ValueId tensor(size_t index) const;
  Sequence sequence(size_t index) const;

  // Evaluates one integer or boolean for the run. What is built on the answer holds only while the value comes out
  // the same, which other rounding or a port's own values may upset. So that condition joins `premise`.
  int64_t decide(ValueId value, std::string_view what);
  // Adds another premise, or kNoValue, to this node's.
  void rely_on(ValueId other);
  // Defines a result of the node as a tensor or a sequence. Reading it is an error wherever the premise fails.
  void give(size_t result, ValueId value);
  void give(size_t result, Sequence sequence);
  // Returns a value that cannot be computed, and says why. It stands for a result that the run does not reach.
  ValueId unavailable(std::string reason);

  ValueId truth(bool value);
  ValueId extent(ValueId x, int64_t axis);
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
  // A boolean, or kNoValue while nothing has been assumed.
  ValueId premise_ = kNoValue;
};

struct LoweredOperator {
  // Only its name, its counts of operands and results, and its attributes are set.
  Operator signature;
  void (*lower)(Lowering&) = nullptr;
  // All but a choice need a run.
  enum class Kind : uint8_t { choice, sequence, loop, random } kind;
};

constexpr Operator signature_of(std::string_view name, int min_inputs, int max_inputs, int max_outputs,
                                std::string_view attributes) {
  return {.name = name,
          .min_inputs = min_inputs,
          .max_inputs = max_inputs,
          .max_outputs = max_outputs,
          .attributes = attributes};
}

// Each file of lowerings ends with its rows.
std::span<const LoweredOperator> choice_operators();
std::span<const LoweredOperator> loop_operators();
std::span<const LoweredOperator> random_operators();
std::span<const LoweredOperator> sequence_operators();

// Null for any other operator.
const LoweredOperator* find_lowered_operator(std::string_view name);

// Says how to supply the results of random operators that have these names.
std::string advice_on_random_results(std::span<const std::string> names);

}  // namespace ulpscope::onnx
