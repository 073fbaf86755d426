#include "import/onnx/draft.h"

#include "base/error.h"
#include "base/interrupt.h"
#include "graph/operator.h"

namespace ulpscope::onnx {

ValueId Draft::add_value(const std::string& wanted_name, bool temporary) {
  std::string name = wanted_name;
  while (!name_uses_.try_emplace(name, 1).second) name = fmt::format("{}#{}", wanted_name, ++name_uses_[wanted_name]);
  return graph.add({.name = std::move(name), .temporary = temporary});
}

void Draft::spend(int64_t nodes) {
  stop_if_interrupted();
  spent_ += nodes;
  require(spent_ <= kMaxNodes,
          "the model has more than {} nodes once its functions are inlined and its loops unrolled. Use shorter inputs, "
          "or check a part of the model.",
          kMaxNodes);
}

const Sequence* Draft::sequence(ValueId id) const {
  const auto found = sequences.find(id);
  return found == sequences.end() ? nullptr : &found->second;
}

void Draft::copy(ValueId from, ValueId to, const Node& owner) {
  if (const Sequence* source = sequence(from)) {
    sequences[to] = *source;
    return;
  }
  graph.nodes.push_back({.op = find_operator("Identity"),
                         .inputs = {from},
                         .outputs = {to},
                         .name = owner.name,
                         .guard = owner.guard,
                         .origin = owner.origin});
}

}  // namespace ulpscope::onnx
