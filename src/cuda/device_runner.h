#pragma once

#include <memory>

#include "launch/runner.h"

namespace ulpscope::cuda {

// Runs a launch on the first visible NVIDIA GPU. Memory that starts unwritten holds 0xFF bytes, a NaN in most formats.
std::unique_ptr<Runner> make_device_runner(const Launch& launch);

}  // namespace ulpscope::cuda
