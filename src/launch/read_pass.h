#pragma once

#include <span>
#include <string>

#include "base/toml.h"
#include "launch/launch.h"
#include "launch/sizes.h"

namespace ulpscope {

// Reads one [[pass]] of a launch file. `folder` is what its paths are relative to.
Pass read_pass(const TomlValue& table, std::span<const LaunchBuffer> buffers, const Sizes& sizes,
               const std::string& folder);

// Tells the language of a pass by the extension of its source.
KernelLanguage language_of(const Pass& pass);

}  // namespace ulpscope
