#pragma once

#include "graph/graph.h"

namespace ulpscope::onnx {

// Puts each node after those whose results it reads, and otherwise keeps their order. Throws on a cycle, and names it.
void sort_nodes(Graph& graph);

}  // namespace ulpscope::onnx
