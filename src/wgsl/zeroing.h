#pragma once

// WebGPU promises that workgroup memory starts as zeros. wgpu-native leaves that step out, and its C interface cannot
// ask for it, so the shader is given it.

#include <string>

#include "tensor/shape.h"
#include "wgsl/shader.h"
#include "wgsl/types.h"

namespace ulpscope::wgsl {

// Returns the source with code that zeroes the workgroup memory. Each line keeps its number. `workgroup` has three
// extents, or none if they are not known.
std::string with_zeroed_workgroup(const Shader& shader, const Declaration& entry, const Resolver& resolver,
                                  const Shape& workgroup);

}  // namespace ulpscope::wgsl
