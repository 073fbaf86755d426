#pragma once

// The walk runs a large node in parts, which graph/cut.h defines.

#include <span>
#include <vector>

#include "graph/schedule.h"
#include "noise/copies.h"

namespace ulpscope {

// Returns, for each value, how often these steps read it, or 0 if its copies may not be deferred. They may be deferred
// only if each part is then computed just once. That holds if the value has one reader, or if its readers are
// elementwise and soon meet again, as those inside an activation do.
std::vector<int> deferrable_reads(const Graph& graph, std::span<const ScheduledNode> steps);

// Runs any node that makes no choices. A large node is run in parts. Unless `deferrable_reads` is 0, the parts may be
// deferred until they are asked for.
std::vector<Ensemble> run_in_parts(const NodeRun& run, int deferrable_reads);

}  // namespace ulpscope
