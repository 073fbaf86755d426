#pragma once

// The names, count and order of a file's tensors.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tensor/trace.h"

namespace ulpscope {

// Throws if one source has too many tensors. A reader calls this before it spends memory on them.
void require_tensor_count(uint64_t count);

// Returns one name for each entry, with "#2", "#3" and so on after a name that is already taken.
std::vector<std::string> distinct_names(const Trace& trace);

// Sorts the tensors of a file that does not record an order. "layer2" comes before "layer10".
void sort_by_name(Trace& trace);

// Takes the order in which the tensors were written for the order of execution, unless the names have plainly been
// sorted as text.
void keep_written_order(Trace& trace);

// Returns "outer.inner", or whichever of the two is not empty.
std::string nested_name(std::string_view outer, std::string_view inner);

// Lists the first few names, for a message.
std::string some_names(const std::vector<std::string>& names);

}  // namespace ulpscope
