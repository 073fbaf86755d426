#include "graph/schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "base/text.h"

namespace ulpscope {

std::vector<ScheduledNode> schedule(const Graph& graph, std::span<const ValueId> wanted,
                                    FunctionRef<bool(ValueId)> is_known) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId value : wanted) needed[value] = true;
  const auto is_missing = [&](ValueId value) { return value != kNoValue && needed[value] && !is_known(value); };

  // Going backwards, the first mention of a value is its last use.
  std::vector<bool> mentioned(graph.values.size());
  std::vector<ScheduledNode> steps;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs, is_missing)) continue;
    ScheduledNode& step = steps.emplace_back(ScheduledNode{.node = &node});
    const auto mention = [&](ValueId value) {
      if (value == kNoValue) return;
      if (!mentioned[value]) step.last_uses.push_back(value);
      mentioned[value] = true;
      needed[value] = true;
    };
    std::ranges::for_each(node.outputs, mention);
    std::ranges::for_each(node.inputs, mention);
    mention(node.guard.condition);
  }
  std::ranges::reverse(steps);
  return steps;
}

std::string describe(const Graph& graph, const Node& node) {
  const bool by_result = node.name.empty() && !node.outputs.empty() && node.outputs[0] != kNoValue;
  return fmt::format("node {} ({}{}{})", quote(by_result ? graph.values[node.outputs[0]].name : node.name),
                     node.operation(), node.origin.line.empty() ? "" : ", ", node.origin.line);
}

}  // namespace ulpscope
