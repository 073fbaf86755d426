#pragma once

#include <vector>

#include "io/protobuf.h"

namespace ulpscope::onnx {

// Throws if functions, branches and loops nest too deep to go one further from `depth`.
void require_room_to_nest(int depth);

// Puts the NodeProtos of one graph or function into an order that can be executed, and keeps one that already can be.
// Throws on a cycle, and names its values.
std::vector<Message> sorted_nodes(std::vector<Message> nodes);

}  // namespace ulpscope::onnx
