#pragma once

#include <string>

#include "graph/graph.h"

namespace ulpscope {

// Reads an ONNX model as one flat, sorted graph: local functions are inlined, and the branches of If are guarded.
// Weights stay in their files. Values of the top level keep their names, and inner ones are given unique names.
//
// Throws one message that lists every operator, attribute and type that is not supported.
Graph import_onnx(const std::string& path);

}  // namespace ulpscope
