#include "graph/evaluator.h"

#include <utility>

#include "graph/traversal.h"

namespace ulpscope {
namespace {

class Evaluator : public Traversal<Array> {
 public:
  Evaluator(const Graph& graph, Context& context, FunctionRef<void(ValueId, Array&)> observer)
      : Traversal(graph), context_(context), observer_(observer) {}

 protected:
  Array load(ValueId id, const Tensor& constant) override {
    return context_.admit(graph().values[id], Array::encoded(constant));
  }
  std::vector<Array> compute(const Node& node, std::span<Array> operands) override {
    return context_.evaluate(node, operands);
  }
  Array as_condition(const Array& value) const override { return value; }
  void observe(ValueId id, Array& value) override { observer_(id, value); }

 private:
  Context& context_;
  FunctionRef<void(ValueId, Array&)> observer_;
};

}  // namespace

void evaluate(const Graph& graph, std::vector<Array> known, std::span<const ValueId> wanted, Context& context,
              FunctionRef<void(ValueId, Array&)> observe) {
  Evaluator(graph, context, observe).run(std::move(known), wanted);
}

std::vector<Array> with_inputs_admitted(const Graph& graph, std::vector<Array> known, Context& context) {
  for (const GraphInput& input : graph.inputs)
    known[input.value] = context.admit(graph.values[input.value], known[input.value]);
  return known;
}

}  // namespace ulpscope
