#pragma once

// Reads the files that include/ulpscope/dump.h writes. docs/dump.md gives the layout.

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "tensor/trace.h"

namespace ulpscope {

bool is_dump(std::string_view contents);

// A last tensor that is cut short is left out with a note: the port may have crashed while it was being written.
Trace read_dump(const Bytes& contents, const std::string& path);

}  // namespace ulpscope
