#pragma once

#include <string>

#include "graph/graph_model.h"
#include "noise/history.h"

namespace ulpscope {

// The name of the value that, if it were dumped too, would best split the way to a stage in two. Empty if the way has
// only one rounding step.
std::string best_value_to_dump(const GraphModel& model, const History& history, const Subgraph& region);

}  // namespace ulpscope
