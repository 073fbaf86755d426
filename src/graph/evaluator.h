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

}  // namespace ulpscope
