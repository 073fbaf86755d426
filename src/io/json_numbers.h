#pragma once

#include <string>

#include "base/bytes.h"
#include "tensor/trace.h"

namespace ulpscope {

// Every number and every rectangular array of numbers in a JSON document, named by the keys that lead to it.
Trace read_json_numbers(const Bytes& contents, const std::string& path);

// JSON Lines whose first line is an object. They are read as a list of those objects.
Trace read_json_lines(const Bytes& contents, const std::string& path);

}  // namespace ulpscope
