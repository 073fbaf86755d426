#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "graph/array.h"
#include "graph/builder.h"

namespace ulpscope {

// The part of a graph that one value depends on, as a graph of its own with that value as its only output.
struct Subgraph {
  Graph graph;
  // For each value, its id in the whole graph, or kNoValue if a rewrite added it.
  std::vector<ValueId> sources;
  // For each value, whether a rewrite may have changed it.
  std::vector<bool> changed;
};

// What a value of the whole graph is to a subgraph.
enum class Boundary : uint8_t {
  inside,
  // The value becomes an input of the subgraph.
  input,
  // The value lies in a branch that is not taken.
  absent,
};

// A set of changes to a graph, which itself stays as it is. New nodes may read any of the graph's values.
class Rewrite : public NodeBuilder {
 public:
  explicit Rewrite(const Graph& graph) : graph_(graph) {}

  // Floating-point values become an f32 literal, as a number does.
  ValueId constant(const Array& value);
  // Rounds x to `format` under every precision. A plain cast to 16 bits leaves the rounding to the precision.
  ValueId rounded(ValueId x, Format format);
  // Each returns the first result of a copy of `node`, as it is or with one change.
  ValueId add(Node node);
  ValueId with_operand(Node node, size_t index, ValueId operand);
  ValueId with_attribute(Node node, std::string_view name, Attributes::Value value);

  // From now on, whatever reads `value` gets `replacement`.
  void replace(ValueId value, ValueId replacement);

  // Returns the rewritten subgraph that computes `result`. `writers` lists the node that writes each value of the whole
  // graph. Guards are dropped, since the boundary says which branches are taken.
  Subgraph extract(ValueId result, std::span<const Node* const> writers, FunctionRef<Boundary(ValueId)> boundary) const;

 private:
  ValueId add_literal(Tensor values) override { return add_value({.constant = std::move(values)}); }
  Values add_node(Node node) override;
  ValueId add_value(Value value);

  const Graph& graph_;
  // The values that the rewrite adds. Their ids follow those of the graph's own values.
  std::vector<Value> values_;
  std::map<ValueId, Node> writers_;
};

}  // namespace ulpscope
