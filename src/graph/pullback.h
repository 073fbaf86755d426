#pragma once

// Reverse-mode derivatives of single nodes, for tracing an error back through a graph. They are good to about three
// digits, which is enough for ranking the places that it may have come from.

#include <functional>
#include <span>

#include "graph/array.h"
#include "graph/graph.h"

namespace ulpscope {

// Takes the gradient of some number with respect to a node's result, and gives the part of its gradient with respect to
// an operand that passes through that result. Both are held as f32.
using Pullback = std::function<Array(const Array&)>;

// Returns the pullback from one result to one floating-point operand, at the given operands. It is empty if no rule
// covers the case. The node must outlive it.
Pullback pullback_of(const Node& node, std::span<const Array> operands, size_t result, size_t operand);

}  // namespace ulpscope
