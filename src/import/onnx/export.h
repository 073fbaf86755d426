#pragma once

#include <span>
#include <string>

#include "graph/graph.h"
#include "tensor/model.h"

namespace ulpscope {

// Writes a graph without branches as an ONNX model. `outputs` has the type of each of its outputs. Large weights go
// into the file `path` + ".data", since a protocol buffer is limited to 2 GB.
void export_onnx(const Graph& graph, std::span<const InputInfo> outputs, const std::string& path);

}  // namespace ulpscope
