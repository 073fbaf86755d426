#pragma once

// What the parts of the check of a quantised port share. docs/quantised-onnx.md has the method.

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/array.h"
#include "graph/graph.h"

namespace ulpscope {

// A callback that receives a node, its operands and its first result.
using NodeWatcher = FunctionRef<void(const Node&, std::span<const Array>, const Array&)>;

// Runs a graph in f32, and returns its outputs.
std::vector<Array> watched_run(const Graph& graph, std::vector<Array> known, NodeWatcher watch);

// Returns, for each value, whether it depends on the weights alone.
std::vector<bool> fixed_values(const Graph& graph);

inline bool is_integer_product(const Node& node) { return node.is_any_of({"MatMulInteger", "ConvInteger"}); }

// Returns the attributes that say how a quantiser's scales are laid out.
Attributes scale_layout(const Node& quantiser);

struct Interval {
  double low = 0;
  double high = 0;
};

// The least and the largest code of a format.
Interval code_range(Format format);

// The values that a QuantizeLinear with these operands can represent. With several scales, it is the hull of all.
Interval quantiser_range(std::span<const Array> operands, Format codes);

}  // namespace ulpscope
