#pragma once

// The walk through large nodes, which it takes in the parts of graph/cut.h.

#include <span>
#include <vector>

#include "graph/schedule.h"
#include "noise/copies.h"

namespace ulpscope {

// For each value, whether these steps would ask for each part of its copies only once. That holds if it has one reader,
// or if its readers are elementwise and soon meet again, as those inside an activation do.
std::vector<bool> deferrable_values(const Graph& graph, std::span<const Step> steps);

// Runs any node that makes no choices. A large one is run in parts, and if `may_defer`, only once they are asked for.
std::vector<Ensemble> run_in_parts(const NodeRun& run, bool may_defer);

}  // namespace ulpscope
