#pragma once

#include <string>

#include "graph/graph.h"

namespace ulpscope {

Graph import_onnx(const std::string& path);

}  // namespace ulpscope
