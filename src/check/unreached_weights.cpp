#include "check/unreached_weights.h"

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
  const size_t table = node.is("GroupedMatMul") ? 1 : 0;
  if (operands.size() < table + 2 || !operands[table] || !operands[table + 1]) return;
  unreached_.erase(&node);
  const Array& first = operands[table].exact;
  const Array& second = operands[table + 1].exact;
  if (node.is(Family::product) && first.size() == 0 && second.size() > 0) {
    if (const ValueId weight = weight_behind(node.inputs[1]); weight != kNoValue)
      unreached_[&node] = {weight, {{0}, second.size()}};
    return;
  }
  // Only indices that come from a choice count. Those of an embedding are the user's own, and are not expected to cover
  // the table.
  const bool takes_slices = node.is("GatherND") && second.rank() > 0 && second.shape().back() == 1 &&
                            node.attributes.integer("batch_dims", 0) == 0;
  const bool is_chosen = table == 1 || ((node.is("Gather") || takes_slices) && history_.is_data(node.inputs[1]));
  if (!is_chosen || first.size() == 0) return;
  const ValueId weight = weight_behind(node.inputs[table]);
  if (weight == kNoValue || second.is_float()) return;
  const int64_t extent = first.shape()[((node.axis() % first.rank()) + first.rank()) % first.rank()];
  UnreachedSlices slices{.size = first.size() / extent};
  for (int64_t index = 0; index < extent; ++index) slices.indices.insert(slices.indices.end(), index);
  for (const int64_t index : second.values<int64_t>()) slices.indices.erase(index < 0 ? index + extent : index);
  unreached_[&node] = {weight, std::move(slices)};
}

std::map<std::string, UnreachedSlices> UnreachedWeights::slices() const {
  std::map<std::string, UnreachedSlices> by_name;
  for (const auto& [node, unreached] : unreached_) {
    const auto [entry, is_new] = by_name.emplace(history_.graph().values[unreached.first].name, unreached.second);
    if (!is_new) entry->second.keep_common(unreached.second);
  }
  return by_name;
}

}  // namespace ulpscope
