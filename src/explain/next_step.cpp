#include "explain/next_step.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "graph/operator.h"

namespace ulpscope {

std::string best_value_to_dump(const GraphModel& model, const History& history, const Subgraph& region) {
  std::vector<const Node*> steps;
  for (const Node& node : region.graph.nodes) {
    const ValueId result = node.outputs[0] == kNoValue ? kNoValue : region.sources[node.outputs[0]];
    if (history.is_data(result) && history.is_float(result)) steps.push_back(history.writer(result));
  }
  std::ranges::sort(steps);
  const auto computes = [](const Node* node) { return node->op->role != Role::movement; };
  const auto total = static_cast<double>(std::ranges::count_if(steps, computes));

  std::string best;
  double best_cost = 0;
  double done = 0;
  for (const Node* step : steps) {
    done += computes(step) ? 1 : 0;
    const StageInfo* stage = model.stage_of(step->outputs[0]);
    if (stage == nullptr || done == 0 || done == total) continue;
    // Near the middle; and better the result of a module, or of several, since a port is likely to have that at hand.
    const double cost =
        std::abs(done / total - 0.5) - 0.15 * static_cast<double>(std::min<size_t>(stage->aliases.size(), 2));
    if (!best.empty() && cost >= best_cost) continue;
    best = quote(stage->aliases.empty() ? stage->name : stage->aliases.front());
    best_cost = cost;
  }
  return best;
}

}  // namespace ulpscope
