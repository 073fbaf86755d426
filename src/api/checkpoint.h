#pragma once

// Commands that change some tensors of a file and keep the rest.

#include <string>
#include <vector>

#include "base/function_ref.h"
#include "tensor/trace.h"

namespace ulpscope {

// Whether a file of that name can hold more than one tensor.
bool holds_several_tensors(const std::string& path);

// Returns the tensor of a SOURCE, and throws unless it has exactly one. A headerless file gives a vector: of its stated
// format, or else of bytes.
NamedTensor load_single_tensor(const std::string& source);

// Calls rewrite(entry, result) for each tensor that one of the globs in `only` matches, or for all if there are none;
// it adds whatever takes the entry's place. The others are copied if `output` can hold them. Saves and returns the
// result.
Trace rewrite_checkpoint(const std::string& source, const std::vector<std::string>& only, const std::string& output,
                         FunctionRef<void(const NamedTensor&, Trace&)> rewrite);

}  // namespace ulpscope
