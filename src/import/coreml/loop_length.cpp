#include "import/coreml/loop_length.h"

#include <functional>
#include <set>

#include "base/error.h"
#include "graph/evaluator.h"
#include "graph/graph_model.h"

namespace ulpscope::coreml {

Values counts_behind(Emitter& out, ValueId condition) {
  // Last first. An operand has a lower number than its result, so each value is taken once.
  std::set<ValueId, std::greater<>> pending = {condition};
  auto node = out.graph().nodes.rbegin();
  Values counts;
  while (!pending.empty()) {
    const ValueId id = pending.extract(pending.begin()).value();
    if (id == kNoValue || out.known(id) != nullptr) continue;
    require(!is_float(out.format(id)), "a loop whose length depends on floating-point values is not supported.");
    counts.push_back(id);
    while (node != out.graph().nodes.rend() && node->outputs.front() > id) ++node;
    const bool is_input = node == out.graph().nodes.rend();
    if (!is_input && !node->is_any_of({"Shape", "Size"})) pending.insert(node->inputs.begin(), node->inputs.end());
  }
  return counts;
}

void settle_counts(Emitter& out, const Values& counts, std::span<const Tensor> inputs) {
  const GraphModel so_far(out.graph());
  Context exact;
  evaluate(so_far.graph(), so_far.bind(inputs), counts, exact, [&](ValueId id, const Array& value) {
    if (value) out.assume(id, value.to_tensor());
  });
}

}  // namespace ulpscope::coreml
