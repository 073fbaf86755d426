#pragma once

// A score is masked because a mask went into it, and not because it is very negative. These functions compute
// Ensemble::mask.

#include <span>

#include "graph/graph.h"
#include "noise/ensemble.h"

namespace ulpscope {

// Returns the elements below policy::kMaskLevel, with zeros in place of the others. The result is empty if there are
// none.
Array very_negative_part(const Array& values);
// Returns the mask in an input or a constant, whose very negative elements are a mask only if they take at most two
// different values.
Array mask_in_source(const Array& values);
// The masks of a node's results, from those of its operands. Empty if no operand has one.
std::vector<Array> masks_after(const Node& node, std::span<const Ensemble> operands);

}  // namespace ulpscope
