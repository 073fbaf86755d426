#pragma once

// WebGPU promises that workgroup memory starts as zeros. wgpu-native leaves that step out, and its C interface cannot
// ask for it, so the shader is given it.

#include <string>

#include "tensor/shape.h"
#include "wgsl/shader.h"
#include "wgsl/types.h"

namespace ulpscope::wgsl {

// The source, with each line still in its place. `workgroup` has three extents, or none if they are not known.
std::string with_zeroed_workgroup(const Shader& shader, const Declaration& entry, const Resolver& resolver,
                                  const Shape& workgroup);

}  // namespace ulpscope::wgsl
