#pragma once

// wgpu-native reports in many lines, with excerpts and drawings. Our errors have one.

#include <string>
#include <string_view>

namespace ulpscope::wgsl {

std::string complaint_in_one_line(std::string_view complaint);

// Formats an error in a shader as PATH:LINE: MESSAGE.
std::string diagnostic_in_one_line(std::string_view diagnostic, const std::string& path);

// Returns ": " and the reason for a crash from a process's output, or nothing if the output gives no reason.
std::string crash_reason(std::string_view output);

}  // namespace ulpscope::wgsl
