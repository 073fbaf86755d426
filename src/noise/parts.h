#pragma once

// The walk through large nodes, which it takes in the parts of graph/cut.h.

#include <span>
#include <vector>

#include "graph/schedule.h"
#include "noise/copies.h"

namespace ulpscope {

// For each value whose copies may be deferred, how often these steps read it, and otherwise 0. Each part must then be
// computed only once. That holds if the value has one reader, or if its readers are elementwise and soon meet again, as
// those inside an activation do.
std::vector<int> deferrable_reads(const Graph& graph, std::span<const Step> steps);

// Runs any node that makes no choices. A large one is run in parts, and unless `deferrable_reads` is 0, perhaps only
// once they are asked for.
std::vector<Ensemble> run_in_parts(const NodeRun& run, int deferrable_reads);

}  // namespace ulpscope
