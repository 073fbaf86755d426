#pragma once

// Finds what runs on this adapter, but may behave differently in a browser or not run there at all.

#include <string>
#include <vector>

#include "launch/launch.h"
#include "wgsl/kernel.h"

namespace ulpscope::wgsl {

// Returns a doubt for each limit that the pass exceeds and its host does not ask for, and for each variable that
// implementations lay out differently. Throws if such a variable is read from a buffer.
std::vector<std::string> portability_doubts(const Kernel& kernel, const Launch& launch, const Pass& pass);

// The operators that the shader may compute with built-in functions which WGSL allows to be inexact.
std::vector<std::string> operators_of_builtins(const Shader& shader);

}  // namespace ulpscope::wgsl
