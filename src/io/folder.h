#pragma once

#include <string>

#include "tensor/trace.h"

namespace ulpscope {

// The tensors of every tensor file in a folder and the folders below it, in the natural order of their paths.
// docs/files.md says how they are named.
Trace read_folder(const std::string& folder);

}  // namespace ulpscope
