#pragma once

// What `ulpscope exec` and the CUDA runtime that it puts into a program tell each other.

#include <array>
#include <string_view>

namespace ulpscope::exec_protocol {

// Variables of the environment. Each is empty for its default, and waivers have a line each.
inline constexpr const char* kUnit = "ULPSCOPE_EXEC_UNIT";
inline constexpr const char* kStepLimit = "ULPSCOPE_EXEC_STEP_LIMIT";
inline constexpr const char* kWaivers = "ULPSCOPE_EXEC_WAIVERS";
inline constexpr const char* kThreads = "ULPSCOPE_EXEC_THREADS";
// The path of a file to which each process appends its records.
inline constexpr const char* kRecords = "ULPSCOPE_EXEC_RECORDS";

// A record is a line with one of these words, or the kind of a fault, and then a space and its text.
inline constexpr std::string_view kLaunched = "launched";
inline constexpr std::string_view kRefused = "refused";
inline constexpr std::string_view kError = "error";
// The process has ended through exit(), and so with a status of its own.
inline constexpr std::string_view kEnded = "ended";

// The sonames that the runtime stands in for. cmake/cuda_runtime.cmake builds a library "as-" followed by each.
inline constexpr auto kLibraries = std::to_array<std::string_view>(
    {"libcudart.so.13", "libcudart.so.12", "libcuda.so.1", "libcublas.so.13", "libcublas.so.12"});

}  // namespace ulpscope::exec_protocol
