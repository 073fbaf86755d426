#pragma once

#include <vector>

#include "io/protobuf.h"

namespace ulpscope::onnx {

// Throws if one more level of functions, branches or loops below `depth` would exceed the limit on nesting.
void require_room_to_nest(int depth);

// Sorts the NodeProtos of one graph or function topologically. An order that can already be executed is kept. Throws on
// a cycle, and names the values in it.
std::vector<Message> sorted_nodes(std::vector<Message> nodes);

}  // namespace ulpscope::onnx
