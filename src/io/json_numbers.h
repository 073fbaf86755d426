#pragma once

#include <string>

#include "base/bytes.h"
#include "tensor/trace.h"

namespace ulpscope {

// Reads every number and every rectangular array of numbers in a JSON document, named by the keys that lead to it.
Trace read_json_numbers(const Bytes& contents, const std::string& path);

// Reads JSON Lines whose first line is an object, as a list of those objects.
Trace read_json_lines(const Bytes& contents, const std::string& path);

}  // namespace ulpscope
