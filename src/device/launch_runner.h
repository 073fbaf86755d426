#pragma once

// Runs the CUDA kernels of a launch file on the CPU. docs/ptx.md says what is supported.

#include <memory>

#include "launch/runner.h"

namespace ulpscope::ptx {

std::unique_ptr<Runner> make_interpreter(const Launch& launch);

// This runner looks for no races and no unwritten memory. It serves to measure what those checks cost.
std::unique_ptr<Runner> make_unchecked_interpreter(const Launch& launch);

}  // namespace ulpscope::ptx
