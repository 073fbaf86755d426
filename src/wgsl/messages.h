#pragma once

// wgpu-native reports in many lines, with excerpts and drawings. Our errors have one.

#include <string>
#include <string_view>

namespace ulpscope::wgsl {

std::string complaint_in_one_line(std::string_view complaint);

// An error in a shader, as PATH:LINE: MESSAGE.
std::string diagnostic_in_one_line(std::string_view diagnostic, const std::string& path);

// The reason in the output of a process that crashed, after ": ". Empty if there is none.
std::string last_words(std::string_view output);

}  // namespace ulpscope::wgsl
