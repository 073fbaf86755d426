#pragma once

// The parts of a launch file that only WGSL has.

#include <vector>

#include "base/toml.h"
#include "launch/launch.h"
#include "launch/sizes.h"

namespace ulpscope {

// Reads an argument such as { sampler = "linear", address = "repeat" }.
TextureSampler read_sampler(const TomlValue& table);

std::vector<Override> read_overrides(const TomlValue& table, const Sizes& sizes);

// Reads the table [required_limits]. As in WebGPU, a limit that is worse than the default has no effect.
WebGpuLimits read_required_limits(const TomlValue& table);

}  // namespace ulpscope
