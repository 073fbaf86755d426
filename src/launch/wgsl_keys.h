#pragma once

// The parts of a [[pass]] that only WGSL has.

#include <vector>

#include "base/toml.h"
#include "launch/launch.h"
#include "launch/sizes.h"

namespace ulpscope {

// An argument such as { sampler = "linear", address = "repeat" }.
Sampler read_sampler(const TomlValue& table);

std::vector<Override> read_overrides(const TomlValue& table, const Sizes& sizes);

}  // namespace ulpscope
