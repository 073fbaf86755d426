#include "check/converted/quantisers.h"

#include <algorithm>
#include <utility>

#include "graph/evaluator.h"
#include "numeric/rounding.h"
#include "numeric/special_values.h"

namespace ulpscope {
namespace {

class WatchedContext : public Context {
 public:
  explicit WatchedContext(NodeWatcher watch) : Context(Element::f32), watch_(watch) {}

  // The steps of a composite operator are no nodes of the graph, so they run in a context of their own.
  std::vector<Array> evaluate(const Node& node, std::span<const Array> inputs) override {
    std::vector<Array> results = Context(Element::f32).evaluate(node, inputs);
    if (node.outputs[0] != kNoValue) watch_(node, inputs, results[0]);
    return results;
  }

 private:
  NodeWatcher watch_;
};

}  // namespace

std::vector<Array> watched_run(const Graph& graph, std::vector<Array> known, NodeWatcher watch) {
  std::vector<Array> outputs(graph.outputs.size());
  WatchedContext context(watch);
  evaluate(graph, std::move(known), graph.outputs, context, [&](ValueId id, Array& value) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (graph.outputs[i] == id) outputs[i] = value;
    }
  });
  return outputs;
}

std::vector<bool> fixed_values(const Graph& graph) {
  std::vector<bool> is_fixed(graph.values.size());
  for (size_t id = 0; id < is_fixed.size(); ++id) is_fixed[id] = graph.values[id].constant.has_value();
  for (const GraphInput& input : graph.inputs) is_fixed[input.value] = input.info.fallback.has_value();
  for (const Node& node : graph.nodes) {
    const bool follows = std::ranges::all_of(node.inputs, [&](ValueId id) { return id == kNoValue || is_fixed[id]; });
    for (const ValueId id : node.outputs) {
      if (id != kNoValue) is_fixed[id] = follows;
    }
  }
  return is_fixed;
}

Attributes scale_layout(const Node& quantiser) {
  return {{"axis", quantiser.axis()}, {"block_size", quantiser.attributes.integer("block_size", 0)}};
}

Interval code_range(Format format) {
  constexpr double kBeyondAll = 0x1p100;
  return {round_to(-kBeyondAll, format, {.saturate = true}), round_to(kBeyondAll, format, {.saturate = true})};
}

Interval quantiser_range(std::span<const Array> operands, Format codes) {
  const Interval ends = code_range(codes);
  const Array& scales = operands[1];
  Interval range{kInfinity, -kInfinity};
  for (int64_t i = 0; i < scales.size(); ++i) {
    const double zero_point = operands.size() > 2 && operands[2] ? operands[2].at(i % operands[2].size()) : 0;
    for (const double code : {ends.low, ends.high}) {
      const double value = (code - zero_point) * scales.at(i);
      range = {std::min(range.low, value), std::max(range.high, value)};
    }
  }
  return range;
}

}  // namespace ulpscope
