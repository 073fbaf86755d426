#include "import/onnx/sort.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace ulpscope::onnx {
namespace {

// A node that waits for its operands.
struct Visit {
  int node;
  // The result that it was reached through.
  ValueId wanted = kNoValue;
  // 0 is the guard, and i + 1 is operand i.
  size_t next = 0;
};

// Each of `path` reads the next, and the last reads `closing`, which the first writes.
[[noreturn]] void fail_cycle(const Graph& graph, std::span<const Visit> path, ValueId closing) {
  constexpr size_t kMostShown = 8;
  std::string text = quote(graph.values[closing].name);
  for (size_t i = 1; i < std::min(path.size(), kMostShown); ++i) {
    text += " needs " + quote(graph.values[path[i].wanted].name) + ", which";
  }
  if (path.size() > kMostShown) text += fmt::format(", through {} more,", path.size() - kMostShown);
  fail("the graph has a cycle: {} needs {}. Give each result a name of its own, or export the model again.", text,
       quote(graph.values[closing].name));
}

}  // namespace

void sort_nodes(Graph& graph) {
  enum class State : uint8_t { unseen, waiting, placed };
  std::vector<int> writer(graph.values.size(), -1);
  for (int node = 0; node < std::ssize(graph.nodes); ++node) {
    for (const ValueId value : graph.nodes[node].outputs) {
      if (value != kNoValue) writer[value] = node;
    }
  }
  std::vector<State> states(graph.nodes.size(), State::unseen);
  std::vector<Node> sorted;
  sorted.reserve(graph.nodes.size());
  std::vector<Visit> path;
  for (int root = 0; root < std::ssize(graph.nodes); ++root) {
    if (states[root] == State::unseen) path.push_back({root});
    while (!path.empty()) {
      Visit& visit = path.back();
      Node& node = graph.nodes[visit.node];
      if (visit.next > node.inputs.size()) {
        states[visit.node] = State::placed;
        sorted.push_back(std::move(node));
        path.pop_back();
        continue;
      }
      states[visit.node] = State::waiting;
      const ValueId value = visit.next == 0 ? node.guard.condition : node.inputs[visit.next - 1];
      ++visit.next;
      const int source = value == kNoValue ? -1 : writer[value];
      if (source < 0 || states[source] == State::placed) continue;
      if (states[source] == State::waiting) {
        fail_cycle(graph, {std::ranges::find(path, source, &Visit::node), path.end()}, value);
      }
      path.push_back({source, value});
    }
  }
  graph.nodes = std::move(sorted);
}

}  // namespace ulpscope::onnx
