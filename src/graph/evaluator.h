#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/array.h"
#include "graph/context.h"
#include "graph/graph.h"

namespace ulpscope {

// Computes the `wanted` values with the context's arithmetic, and shows each to `observe`, which may replace it.
// See Traversal::run for `known`.
void evaluate(const Graph& graph, std::vector<Array> known, std::span<const ValueId> wanted, Context& context,
              FunctionRef<void(ValueId, Array&)> observe);

// Returns `known` with the graph's inputs as the context would store them.
std::vector<Array> with_inputs_admitted(const Graph& graph, std::vector<Array> known, Context& context);

}  // namespace ulpscope
