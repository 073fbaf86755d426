#pragma once

// The implementation of --weights SOURCE. See docs/weights.md.

#include <span>

#include "check/weights/compare.h"
#include "graph/graph.h"

namespace ulpscope {

// Puts the port's weights in the place of the model's, which are the constants of `graph` and those of its `inputs`
// that have a fallback, and judges each. It folds the batch norms first if the port has folded them. Throws if no
// weight pairs.
WeightFindings substitute_weights(Graph& graph, std::span<Tensor> inputs, const Trace& port,
                                  const PairingOptions& options);

// Puts the weights before the other stages of a report.
void add_weights_to(Report& report, WeightFindings findings);

}  // namespace ulpscope
