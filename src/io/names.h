#pragma once

// The names, count and order of a file's tensors.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/trace.h"

namespace ulpscope {

// Throws past the limit for one source. A reader asks before it spends memory on them.
void require_tensor_count(uint64_t count);

// One name for each entry, with "#2", "#3" and so on after a name that is already taken.
std::vector<std::string> distinct_names(const Trace& trace);

// For a file that does not record an order: "layer2" comes before "layer10".
void sort_by_name(Trace& trace);

// For a file that keeps its tensors as they were written. That is taken for the order of execution, unless the names
// have plainly been sorted as text.
void keep_written_order(Trace& trace);

// "outer.inner", or whichever of them is not empty.
std::string nested_name(std::string_view outer, std::string_view inner);

// The first few names, for a message.
std::string some_names(const std::vector<std::string>& names);

}  // namespace ulpscope
