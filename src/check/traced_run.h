#pragma once

#include <span>
#include <string>
#include <utility>

#include "graph/graph_model.h"

namespace ulpscope {

// Whether the results of the run that a graph was traced from are plainly the graph's own: each within a relative RMS
// error of `limit`, when it is computed from the results before it. That takes one plain run, where a check takes 17.
// Each result comes with the name of its value in the graph.
bool plainly_agrees(const Graph& graph, std::span<const Tensor> inputs,
                    std::span<const std::pair<std::string, Tensor>> results, double limit);

}  // namespace ulpscope
