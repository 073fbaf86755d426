#include "check/unreached_weights.h"

#include <fmt/core.h>

#include <set>

#include "base/text.h"
#include "graph/operator.h"

namespace ulpscope {

ValueId UnreachedWeights::weight_behind(ValueId id) const {
  for (const Node* node = history_.writer(id); node != nullptr; node = history_.writer(id)) {
    if (!node->is(Family::rearrangement) && !node->is(Family::cast)) return kNoValue;
    id = node->inputs[0];
  }
  return id != kNoValue && history_.graph().values[id].constant && history_.is_data(id) ? id : kNoValue;
}

void UnreachedWeights::see(const Node& node, std::span<const Ensemble> operands) {
  if (operands.size() < 2 || !operands[0] || !operands[1]) return;
  unreached_.erase(&node);
  const Array& first = operands[0].exact;
  const Array& second = operands[1].exact;
  if (node.is(Family::product) && first.size() == 0 && second.size() > 0) {
    if (const ValueId weight = weight_behind(node.inputs[1]); weight != kNoValue)
      unreached_[&node] = {weight, second.size()};
    return;
  }
  // The indices of an embedding are the user's own, and nobody expects those to cover it. These come from a choice.
  const bool takes_slices = node.is("GatherND") && second.rank() > 0 && second.shape().back() == 1 &&
                            node.attributes.integer("batch_dims", 0) == 0;
  if ((!node.is("Gather") && !takes_slices) || !history_.is_data(node.inputs[1]) || first.size() == 0) return;
  const ValueId weight = weight_behind(node.inputs[0]);
  if (weight == kNoValue || second.is_float()) return;
  const int64_t extent = first.shape()[((node.axis() % first.rank()) + first.rank()) % first.rank()];
  std::set<int64_t> reached;
  for (const int64_t index : second.values<int64_t>()) reached.insert(index < 0 ? index + extent : index);
  if (std::ssize(reached) < extent)
    unreached_[&node] = {weight, (extent - std::ssize(reached)) * (first.size() / extent)};
}

std::string UnreachedWeights::note() const {
  if (unreached_.empty()) return "";
  int64_t count = 0;
  for (const auto& [node, unreached] : unreached_) count += unreached.second;
  return fmt::format(
      "these inputs never reach {} of the weights' values, such as unused experts in {}, so a fault there cannot show",
      count, quote(history_.graph().values[unreached_.begin()->second.first].name));
}

}  // namespace ulpscope
