#pragma once

#include <string>

namespace ulpscope::wgsl {

// The text of a shader as wgpu-native wants it, with each token at the line and column that it has in the file.
std::string read_shader_file(const std::string& path);

}  // namespace ulpscope::wgsl
