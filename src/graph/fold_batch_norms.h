#pragma once

#include "graph/graph.h"

namespace ulpscope {

// Folds each batch norm into the weight and the bias of the convolution or the linear layer before it, as runtimes do.
// The norm's result keeps its name, and the product's own result disappears. Returns how many were folded.
int fold_batch_norms(Graph& graph);

}  // namespace ulpscope
